from typing import Annotated, Any

import typer

from lipcli.api.exact import exact
from lipcli.cli import flags
from lipcli.cli.output import print_json, print_table, vector
from lipcli.config.setting import Setting
from lipcli.kernels.kernel import Exact


@flags.with_keys(Setting)
def command(
    keys: dict[str, Any],
    at: Annotated[str | None, typer.Option(metavar="X", help="The local constant at this point.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Confirm it by slopes from k alone.")] = False,
    json: flags.Json = False,
) -> None:
    """The exact Lipschitz constant of a kernel's feature map, and the formula behind it.

    Example: lipcli exact --kernel matern --nu 2 --check
    """
    answer = exact(at=flags.value(at, "--at"), check=check, **keys)
    if json:
        print_json(vars(answer) | {"finite": answer.finite})
    else:
        _describe(answer, local=at is not None)


def _describe(answer: Exact, local: bool) -> None:
    print(
        f"{'‖Dφ_k(x)‖' if local else 'Lip(φ_k)'} = {answer.lipschitz:.10g}" + ("" if answer.finite else " (infinite)")
    )
    print(f"Exact, by {answer.method}")
    if answer.holder:
        print(f"Hölder instead: ‖φ(x) − φ(y)‖ ≤ {answer.holder.constant:.10g} · ‖x − y‖^{answer.holder.exponent:g}")
    elif answer.limit:
        print("It is a limit as ‖x‖ → ∞, and is not attained.")
    elif answer.finite and answer.at and answer.direction:
        place = (
            "everywhere" if answer.radius is None else f"at radius {answer.radius:.6g}, as at x = {vector(answer.at)}"
        )
        print(f"Attained {place}, in the direction {vector(answer.direction)}.")
    if answer.as_printed is not None:
        print(f"Theorem 3.3 as printed would understate it as {answer.as_printed:.6g}: it looks along x only.")
    for name, bound in answer.bounds.items():
        ratio = f"{bound / answer.lipschitz:.4g}× the constant" if answer.lipschitz else "against 0"
        print(f"Classical bound {bound:.6g} ({ratio}): {name}")
    if answer.check:
        print("\nFrom k alone:")
        ratios = [
            f"{each.slope / answer.lipschitz:.8f}" if 0 < answer.lipschitz < 1e300 else "" for each in answer.check
        ]
        rows = [
            [f"{each.step:.3g}", f"{each.slope:.10g}", ratio] for each, ratio in zip(answer.check, ratios, strict=True)
        ]
        print_table([["‖x − y‖", "‖φ(x) − φ(y)‖/‖x − y‖", "over the constant"], *rows])
