import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from lipcli.core import values
from lipcli.core.errors import InputError, suggestion
from lipcli.core.keys import reading
from lipcli.report.canvas import Size, save
from lipcli.report.quantile_figure import quantile_figure
from lipcli.report.sample_figures import distribution_figure, paths_figure
from lipcli.report.tables import read_quantiles
from lipcli.study.results import Quantile

KINDS = ("quantiles", "paths", "distribution")


def plot(
    *folders: str | os.PathLike[str],
    kind: str = "quantiles",
    x: str = "N",
    study: str | Sequence[str] | None = None,
    size: Any = None,
    out: str | os.PathLike[str] | None = None,
) -> Figure:
    """Draw one or more results folders without computing. `out` is a .png, .pdf or .svg file, or a folder."""
    with reading("kind"):
        kind = values.word(kind, KINDS)
    if kind != "quantiles" and x != "N":
        raise InputError(f"applies to the kind quantiles only, not to {kind}", "x")
    rows = _selected([(Path(folder), row) for folder in folders for row in read_quantiles(Path(folder))], study)
    if kind == "quantiles":
        figure = quantile_figure([_labelled(row, folder, folders) for folder, row in rows], x, _inches(size))
    else:
        chosen = list({(folder, row.study): (folder, row) for folder, row in rows}.values())
        figure = (paths_figure if kind == "paths" else distribution_figure)(chosen, _inches(size))
    if out is not None:
        save(figure, targets(Path(out), kind, x, plain=len(folders) == 1 and not study))
    return figure


def targets(out: Path, kind: str, x: str, plain: bool) -> list[Path]:
    """In a folder, only the sweep's own figure takes the name `figure`."""
    if out.suffix and not out.is_dir():
        return [out]
    stem = values.fold(kind) if values.fold(kind) != "quantiles" else "figure" if x == "N" else f"figure-by-{x}"
    return [out / f"{stem}{'' if plain else '-selection'}.{ending}" for ending in ("png", "pdf")]


def _inches(size: Any) -> Size:
    if size is None:
        return None
    with reading("size"):
        inches = [
            values.between(1, 50)(each)
            for each in values.listed(size.replace("x", ",") if isinstance(size, str) else size)
        ]
    if len(inches) != 2:
        raise InputError("expected width,height in inches", "size")
    return inches[0], inches[1]


def _selected(rows: list[tuple[Path, Quantile]], study: str | Sequence[str] | None) -> list[tuple[Path, Quantile]]:
    if not rows:
        raise InputError("there are no results to plot")
    wanted = [study] if isinstance(study, str) else list(study or ())
    known = list(dict.fromkeys(name for _, row in rows for name in (row.study, row.panel)))
    for name in wanted:
        if name not in known:
            raise InputError(f"none is called {name!r}; {suggestion(name, known)}", "study")
    return [(folder, row) for folder, row in rows if not wanted or row.study in wanted or row.panel in wanted]


def _labelled(row: Quantile, folder: Path, folders: Sequence[str | os.PathLike[str]]) -> Quantile:
    """Several runs of one study become curves in its panel."""
    if len(folders) == 1:
        return row
    distinct = len({Path(each).name for each in folders}) == len(folders)
    return replace(row, curve="; ".join(filter(None, [folder.name if distinct else str(folder), row.curve])))
