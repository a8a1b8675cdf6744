import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from lipcli.core import values
from lipcli.core.errors import InputError, suggestion
from lipcli.core.keys import reading
from lipcli.report.canvas import RUN, Size, save
from lipcli.report.quantile_figure import quantile_figure
from lipcli.report.sample_figures import distribution_figure, paths_figure
from lipcli.report.tables import read_quantiles
from lipcli.study.results import Quantile, Sweep

KINDS = ("quantiles", "paths", "distribution")


def plot(
    *runs: str | os.PathLike[str] | Sweep,
    kind: str = "quantiles",
    x: str = "N",
    study: str | Sequence[str] | None = None,
    size: Any = None,
    out: str | os.PathLike[str] | None = None,
) -> Figure:
    """Draw results folders, or sweeps, without computing. `out` is a .png, .pdf or .svg file, or a folder."""
    with reading("kind"):
        kind = values.word(kind, KINDS)
    if kind != "quantiles" and x != "N":
        raise InputError(f"applies to the kind quantiles only, not to {kind}", "x")
    if not all(isinstance(run, str | os.PathLike | Sweep) for run in runs):
        raise InputError("give each results folder or sweep as an argument of its own")
    folders = [run.folder if isinstance(run, Sweep) else Path(run).expanduser() for run in runs]
    distinct = len({folder.name for folder in folders if folder}) == len(runs)
    rows = []
    for index, (run, folder) in enumerate(zip(runs, folders, strict=True)):
        if folder is None and kind != "quantiles":
            raise InputError(f"{kind} reads samples.csv, so the sweep needs an out folder", "kind")
        label = f"run {index + 1}" if folder is None else folder.name if distinct else str(folder)
        own = run.quantiles if isinstance(run, Sweep) else read_quantiles(folder or Path())
        rows += [
            (folder or Path(), replace(row, keys=row.keys | {RUN: label}) if len(runs) > 1 else row) for row in own
        ]
    rows = _selected(rows, study)
    if kind == "quantiles":
        figure = quantile_figure([row for _, row in rows], x, _inches(size))
    else:
        chosen = list({(folder, row.study): (folder, row) for folder, row in rows}.values())
        figure = (paths_figure if kind == "paths" else distribution_figure)(chosen, _inches(size))
    if out is not None:
        save(figure, targets(Path(out).expanduser(), kind, x, folders, bool(study)))
    return figure


def targets(out: Path, kind: str, x: str, folders: Sequence[Path | None], selected: bool) -> list[Path]:
    """In a results folder, only a figure of all of its own results takes the plain name."""
    if out.suffix and not out.is_dir():
        return [out]
    stem = values.fold(kind) if values.fold(kind) != "quantiles" else "figure" if x == "N" else f"figure-by-{x}"
    own = len(folders) == 1 and not selected and folders[0] is not None and folders[0].resolve() == out.resolve()
    suffix = "-selection" if (out / "quantiles.csv").exists() and not own else ""
    return [out / f"{stem}{suffix}.{ending}" for ending in ("png", "pdf")]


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
