"""A flag for each key, built from the fields that declare the keys."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Annotated, Any

import typer

from lipcli.config.setting import Setting, kernel_fields
from lipcli.core.errors import InputError
from lipcli.kernels.activation import activations
from lipcli.kernels.kernel import kernels

Command = Callable[..., None]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Workers = Annotated[str | None, typer.Option(metavar="K", help="Processes; by default, every usable core.")]


def value(text: str | None, flag: str) -> Any:
    """A flag's text, read like the same value in a file."""
    if text is None or text.lstrip()[:1] not in ("[", "{", "'", '"'):
        return text
    from lipcli.config.document import read_flag

    return read_flag(flag, text)


def with_keys(model: type[Setting], without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command the flags of a model's keys and of the kernels'. It receives them as `keys`."""
    own = model.model_fields
    fields = {"kernel": own["kernel"]} | kernel_fields() | own
    fields = {key: field for key, field in fields.items() if key not in without}
    choices = {"kernel": list(kernels()), "activation": list(activations())}
    choices |= {"estimator": ["supremum", "grid"], "features": ["phase", "paired"]}

    def parameter(key: str) -> inspect.Parameter:
        field, flag = fields[key], "--" + key.replace("_", "-")
        text = f"{field.description or key}{': ' + ', '.join(choices[key]) if key in ('kernel', 'activation') else ''}"
        default = field.default[0] if isinstance(field.default, tuple) else field.default
        shown = not field.is_required() and default not in (None, "") and key != "dim"
        option = typer.Option(
            *dict.fromkeys([flag, f"--{key}"]),
            metavar="VALUE",
            help=f"{text}  [default: {default}]" if shown else text,
            autocompletion=(lambda: choices[key]) if key in choices else None,
        )
        return inspect.Parameter(
            key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[str | None, option]
        )

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            given = {key: text for key in fields if (text := arguments.pop(key)) is not None}
            keys = {key: text if key == "name" else value(text, f"--{key}") for key, text in given.items()}
            command(keys=keys, **arguments)

        declared = [each for each in inspect.signature(command).parameters.values() if each.name != "keys"]
        parameters = [*declared, *map(parameter, fields)]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
        return wrapper

    return decorate


def variations(texts: list[str] | None) -> dict[str, Any] | None:
    """--vary nu=1.5,2,3"""
    varied: dict[str, Any] = {}
    for text in texts or ():
        key, equals, options = text.partition("=")
        if not equals or key in varied:
            raise InputError(f"expected key=value,value with each key once, got {text!r}", "vary")
        varied[key] = value(options, "--vary")
    return varied or None
