from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lipcli.cli import flags
from lipcli.cli.output import duration, note, print_json, print_table, progress_bar
from lipcli.config.plan import make_plan, shipped_configs
from lipcli.config.study import Study, written
from lipcli.core.errors import is_interrupt

if TYPE_CHECKING:
    from lipcli.api.sweep import DryRun
    from lipcli.study.results import Sweep

Config = Annotated[
    str | None,
    typer.Argument(
        help=f"A YAML file, or a shipped config: {', '.join(shipped_configs())}. Flags alone also name a study.",
        metavar="[CONFIG]",
        show_default=False,
    ),
]
Vary = Annotated[list[str] | None, typer.Option(metavar="KEY=A,B", help="One study for each value.")]


@flags.with_keys(Study)
def command(
    keys: dict[str, Any],
    config: Config = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="By default results/<config or study>.")] = None,
    workers: flags.Workers = None,
    no_plot: Annotated[bool, typer.Option("--no-plot", help="Skip the figure.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the studies and their cost, and stop.")] = False,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
    vary: Vary = None,
    json: flags.Json = False,
) -> None:
    """How far Lip(θ_N) is from Lip(φ_k) as N grows. Running it again computes only what is missing.

    Example: lipcli sweep fig1 --realizations 300
    """
    plan = make_plan(config, keys | {"vary": flags.variations(vary)})
    from lipcli.api import sweep as api
    from lipcli.study.results import SweepFailed

    folder = out or api.default_folder(plan)
    if dry_run:
        if scheduler:
            note("A dry run does not contact the scheduler: the estimate is for this machine.")
        return _forecast(api.dry_run(plan, out=folder, workers=workers), folder, json)
    try:
        with progress_bar("sweep") as progress:
            result = api.sweep(
                plan, out=folder, workers=workers, plot=not no_plot, scheduler=scheduler, progress=progress
            )
    except (KeyboardInterrupt, SystemError) as error:
        if not is_interrupt(error):
            raise
        note(f"Interrupted. Finished samples are kept in {folder}: run the same command again to go on.")
        raise typer.Exit(130) from None
    except SweepFailed as failure:
        _report(failure.sweep, json)
        raise
    _report(result, json)


def _forecast(forecast: "DryRun", folder: Path, json: bool) -> None:
    if json:
        studies = [vars(each) | {"study": each.study.resolved()} for each in forecast.studies]
        return print_json(vars(forecast) | {"studies": studies, "folder": str(folder)})
    for each in forecast.studies:
        keys = each.study.resolved()
        left = f"{duration(each.seconds)} of one core to go"
        print(f"{keys.pop('name')}: {each.stored} of {each.samples} samples stored, {left}")
        print("  " + ", ".join(f"{key}: {written(value)}" for key, value in keys.items()))
    print(
        f"Expected: {duration(forecast.seconds)} and {forecast.bytes / 1e6:.0f} MB with {forecast.workers} "
        f"worker{'s' * (forecast.workers > 1)}, into {folder}. Nothing was written."
    )


def _report(result: "Sweep", json: bool) -> None:
    if json:
        return print_json(
            {
                "folder": str(result.folder),
                "quantiles": result.quantiles,
                "rates": result.rates,
                "failures": result.failures,
            }
        )
    if not result.studies:
        return None

    def cell(number: float | None, figures: int = 4) -> str:
        return "" if number is None else f"{number:#.{figures}g}"

    header = [
        "study",
        "N",
        "δ",
        "Lip(φ_k)",
        "quantile",
        "95% interval",
        "proved",
        "t_hat",
        "predicted",
        "open brackets",
    ]
    rows = [
        [
            row.study, str(row.N), f"{row.delta:g}", cell(row.lip_exact, 6) or "unknown", cell(row.lip_quantile, 6),
            f"{cell(row.lip_ci_low, 6)} to {cell(row.lip_ci_high, 6)}", cell(row.lip_upper, 6), cell(row.t_hat),
            cell(row.t_predicted) + " (asymptotic)" * (row.prediction == "asymptotic"),
            f"{row.open_brackets} of {row.realizations}" if row.open_brackets else "",
        ]
        for row in result.quantiles
    ]  # fmt: skip
    print_table([header, *rows])
    print()
    for rate in result.rates:
        if rate.slope is not None:
            error = "" if rate.slope_error is None else f" ± {rate.slope_error:.3f}"
            span = f"N from {rate.N_from} to {rate.N_to}, δ = {rate.delta:g}"
            print(f"{rate.study}: {rate.quantity} has log-log slope {rate.slope:.3f}{error} ({span})")
    if any(row.open_brackets for row in result.quantiles):
        print(
            "Where brackets stay open, the true quantile lies between 'quantile' and 'proved'; --budget narrows them."
        )
    if any(row.estimator == "grid" for row in result.quantiles):
        print("A maximum over a grid is a lower bound on Lip(θ_N); --estimator supremum brackets it.")
    print(f"Results are in {result.folder}")
