"""What the figures share: panels, colours and saving."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lipcli.core.errors import InputError
from lipcli.core.files import replacing

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#777777")
"""Okabe and Ito's, which survive colour blindness. Markers differ too."""
MARKERS = "osD^PXph*"
MAX_PANELS, MAX_LEGEND = 24, 12
LIP_THETA, LIP_PHI = r"\mathrm{Lip}(\theta_N)", r"\mathrm{Lip}(\varphi_k)"

RUN = "run"
"""Among a row's keys, the folder that it came from, when several are drawn together."""

Size = tuple[float, float] | None


def plain(text: str) -> str:
    """A user's text, safe from being read as mathematics or as a hidden label."""
    return ("\N{ZERO WIDTH SPACE}" if text.startswith("_") else "") + text.replace("$", r"\$")


@contextmanager
def styled() -> Iterator[None]:
    """Matplotlib's own defaults, whatever the user's rc file says, and fonts that publishers accept."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update({"pdf.fonttype": 42, "axes.spines.top": False, "axes.spines.right": False})
        warnings.filterwarnings("ignore", "Glyph|constrained_layout")
        yield


def panels(titles: Sequence[str], size: Size, legend_rows: int = 0) -> tuple[Figure, list[Axes]]:
    """Axes for the first `MAX_PANELS` titles."""
    shown = titles[:MAX_PANELS]
    columns = 2 if len(shown) == 4 else min(len(shown), 3 if len(shown) <= 9 else 4)
    rows = math.ceil(len(shown) / columns)
    default = (6.0, 4.4) if len(shown) == 1 else (4.3 * columns, 3.8 * rows)
    figure = Figure(figsize=size or (default[0], default[1] + 0.24 * legend_rows * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(len(shown))]
    for each, title in zip(axes, shown, strict=True):
        each.set_title(plain(title if len(title) < 45 else title[:42] + "..."))
        each.grid(color="0.92")
        each.set_axisbelow(True)
    if len(titles) > len(shown):
        figure.suptitle(f"The first {len(shown)} of {len(titles)} panels; choose others with lipcli plot --study")
    return figure, axes


def rehearse() -> None:
    """Load the fonts, parsers and back ends, which is half the cost of a first figure."""
    with styled():
        figure = Figure((1, 1))
        figure.text(0, 0, f"${LIP_THETA} - {LIP_PHI}$")
        for kind in ("png", "pdf"):
            figure.savefig(io.BytesIO(), format=kind)


def save(figure: Figure, paths: Sequence[Path]) -> None:
    for path in paths:
        kind = path.suffix[1:].lower()
        if kind not in ("png", "pdf", "svg"):
            raise InputError(f"{path} must end in .png, .pdf or .svg, or be a folder", "out")
        undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {"Software": None}}[kind]
        with styled(), replacing(path) as partial:
            figure.savefig(partial, format=kind, dpi=150, metadata=undated)
        figure.set_layout_engine("none")  # The first format has settled it.
