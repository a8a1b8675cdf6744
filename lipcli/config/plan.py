"""A config and its overrides, expanded into studies."""

import itertools
import math
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lipcli.config import names
from lipcli.config.document import located, read_file
from lipcli.config.setting import kernel_class, kernel_fields, keys_used_by, unused_key
from lipcli.config.study import Study, read_estimator, uses, written
from lipcli.core import values
from lipcli.core.errors import InputError, suggestion
from lipcli.core.keys import reading
from lipcli.kernels.kernel import Kernel

MAX_STUDIES, MAX_SAMPLES = 5000, 10**8
_ESTIMATOR_KEYS = ("tolerance", "budget", "grid_points")
Config = str | os.PathLike[str] | Mapping[str, Any] | Kernel | None


@dataclass(frozen=True)
class Curve:
    """A study, and where it goes in the figure."""

    study: Study
    panel: str
    label: str
    """The varied keys that tell it from the other curves of its panel."""


@dataclass(frozen=True)
class Plan:
    curves: tuple[Curve, ...]
    stem: str
    """The config's stem, or else the study's name."""


@dataclass(frozen=True, eq=False)
class _Entry:
    key: str
    options: tuple[Any, ...]
    place: str
    varied: bool = False


_Level = dict[str, _Entry]


def shipped_configs() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def _find(config: str | os.PathLike[str]) -> Path:
    path, shipped = Path(config), shipped_configs()
    if os.path.exists(path) and not path.is_dir():  # noqa: PTH110 (Path.exists raises on a long name)
        return path
    if (name := str(config).removesuffix(".yaml")) in shipped:
        return shipped[name]
    raise InputError(f"{config}: no such file or shipped config; {suggestion(path.stem, shipped)}")


def make_plan(config: Config, overrides: Mapping[str, Any]) -> Plan:
    """Overrides beat a study's keys, which beat the top-level ones."""
    if isinstance(config, Kernel):
        config, overrides = None, {**overrides, "kernel": config}
    if not isinstance(config, str | os.PathLike | Mapping | None):
        raise InputError(f"expected a path, a name, a mapping or a kernel, got {values.shown(config)}", "config")
    path = None if config is None or isinstance(config, Mapping) else _find(config)
    document = read_file(path) if path else config if isinstance(config, Mapping) else {}
    top, flags = _level(document, "studies"), _level(overrides, "studies")
    listing = flags.pop("studies", None) or top.pop("studies", None)
    top.pop("studies", None)
    items = listing.options[0] if listing else [{}]
    if listing and not (values.is_list(items) and items and all(isinstance(item, Mapping) for item in items)):
        raise located("studies: expected a list whose items start like '- kernel: relu'", listing.place)
    levels = [_level(item) for item in items]
    stacks = [_stacked(top, level, flags) for level in levels]
    if sum(math.prod(len(entry.options) for entry in stack.values()) for stack in stacks) > MAX_STUDIES:
        raise located(f"past the limit of {MAX_STUDIES} studies", str(path or ""))
    try:
        curves = _curves(stacks, str(path or ""), estimator_overridden="estimator" in flags)
    except InputError as error:
        if path and flags and str(error).startswith(str(path)):
            raise InputError(f"{error} (with {', '.join(flags)} overridden)") from None
        raise
    if sum(len(curve.study.N) * curve.study.realizations for curve in curves) > MAX_SAMPLES:
        raise located(f"realizations: times the widths, past the limit of {MAX_SAMPLES:.0e} samples", str(path or ""))
    return Plan(curves, path.stem if path else curves[0].panel if curves[0].label else curves[0].study.name)


def _level(mapping: Mapping[str, Any], *extra: str) -> _Level:
    """One mapping's keys under their proper spellings, with those of its `vary`."""
    level: _Level = {}
    known = [*Study.model_fields, *kernel_fields()]

    def entries(source: Mapping[str, Any], allowed: list[str], around: str) -> Iterator[tuple[str, Any, str]]:
        spelling = {values.fold(key): key for key in allowed}
        for given, value in source.items():
            place, key = (
                getattr(source, "places", {}).get(given, around),
                spelling.get(values.fold(str(given))),
            )
            if key is None:
                raise located(f"{str(given)[:60]}: unknown key; {suggestion(str(given), allowed)}", place)
            if key in level:
                raise located(f"{key}: is repeated; keep one", place)
            if isinstance(value, str) and not value.strip():
                raise located(f"{key}: has no value; give one or remove it", place)
            if value is not None:
                yield key, value, place

    for key, value, place in entries(mapping, [*known, "vary", *extra], ""):
        if key != "vary":
            level[key] = _Entry(key, (value,), place)
            continue
        if not isinstance(value, Mapping):
            raise located("vary: expected keys with lists, such as {nu: [1.5, 2]}", place)
        for varied, options, where in entries(value, known, place):
            try:
                if where and isinstance(options, str) and re.fullmatch(r"\d+,\d+", options):
                    raise ValueError(f"{options} is ambiguous; write a decimal point, or a list in brackets")
                level[varied] = _Entry(varied, tuple(values.listed(options)), where, varied=True)
            except ValueError as problem:
                raise located(f"{varied}: {problem}", where) from None
    return level


def _stacked(*levels: _Level) -> _Level:
    stack: _Level = {}
    for level in levels:
        if level.keys() & {"lengthscale", "metric"}:  # Two ways to say one thing.
            stack = {key: entry for key, entry in stack.items() if key not in ("lengthscale", "metric")}
        stack |= level
    return stack


def _applicable(keys: dict[str, Any]) -> dict[str, Any]:
    with reading("estimator"):
        estimator = read_estimator(keys.get("estimator", "supremum"))
    used = keys_used_by(keys)
    kernel = keys["kernel"] if callable(keys["kernel"]) else kernel_class(keys["kernel"])
    return {
        key: value
        for key, value in keys.items()
        if key in used or (key in Study.model_fields and uses(key, estimator, kernel))
    }


def _curves(stacks: list[_Level], source: str, estimator_overridden: bool) -> tuple[Curve, ...]:
    found: dict[Study, tuple[int, list[str]]] = {}
    used: set[_Entry] = set()
    unused: dict[_Entry, dict[str, Any]] = {}
    for panel, stack in enumerate(stacks):
        for combination in itertools.product(*(entry.options for entry in stack.values())):
            keys = dict(zip(stack, combination, strict=True))
            try:
                applicable = _applicable(keys)
                study = Study(**applicable)
            except InputError as error:
                entry = stack.get(error.key or "") or stack.get("kernel")
                raise located(error, entry.place if entry else source) from None
            used |= {stack[key] for key in applicable}
            unused |= {stack[key]: keys for key in keys.keys() - applicable.keys()}
            found.setdefault(study, (panel, [key for key in applicable if stack[key].varied]))
    for entry, keys in unused.items():
        if entry in used or (estimator_overridden and entry.key in _ESTIMATOR_KEYS and entry.place):
            continue
        problem = InputError("no study uses it, given its kernel and estimator; remove it", entry.key)
        try:
            problem = problem if entry.key in Study.model_fields else unused_key(entry.key, keys)
        except InputError as error:
            problem = error
        raise located(problem, entry.place)
    return _named(found, source)


def _named(found: dict[Study, tuple[int, list[str]]], source: str) -> tuple[Curve, ...]:
    studies = list(found)
    labels = names.told_apart(studies, [names.default_name(study, found[study][1]) for study in studies])
    if len(set(labels)) < len(labels):
        repeated = next(label for label in labels if labels.count(label) > 1)
        raise located(f"name: two studies are called {repeated!r}; give each its own", source)
    titles: dict[int, str] = {}
    curves, seen = [], set[tuple[int, str]]()
    for study, name in zip(studies, labels, strict=True):
        panel, varied = found[study]
        if panel not in titles:
            title = names.panel_title(study, varied) if varied else name
            titles[panel] = title if title not in titles.values() else f"{title} ({panel + 1})"
        keys = study.resolved()
        label = "; ".join(f"{key} = {written(keys.get(key), 6)}" for key in varied)
        label = name if (panel, label) in seen else label
        seen.add((panel, label))
        curves.append(Curve(study.model_copy(update={"name": name}), titles[panel], label))
    return tuple(curves)
