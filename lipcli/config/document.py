"""YAML as text, lists and mappings that remember their lines. Each key's own reader interprets the text."""

from pathlib import Path
from typing import Any

import yaml

from lipcli.core import values
from lipcli.core.errors import InputError

MAX_BYTES, MAX_DEPTH, MAX_VALUES = 256_000, 10, 200_000


class Located(dict[str, Any]):
    """A mapping, with where each key was written."""

    def __init__(self) -> None:
        super().__init__()
        self.places: dict[str, str] = {}


def located(problem: InputError | str, place: str) -> InputError:
    return InputError(f"{place}: {problem}" if place else str(problem))


def read_file(path: Path) -> Located:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES // 1000} kB for a config")
    document = _Reader(str(path), lines=True).read(content)
    if not document:
        raise InputError(f"{path}: the file is empty; it needs at least the keys kernel and N")
    if not isinstance(document, Located):
        raise InputError(f"{path}, line 1: expected lines of the form 'key: value', with a space after the colon")
    return document


def read_flag(flag: str, text: str) -> Any:
    """A flag's value, read like the same value in a file. A list of pairs may drop its outer brackets."""
    if text.lstrip().startswith("[") and not text.replace(" ", "").startswith("[[") and "],[" in text.replace(" ", ""):
        text = f"[{text}]"
    return _Reader(flag, lines=False).read(text)


class _Reader:
    def __init__(self, source: str, lines: bool) -> None:
        self.source, self.lines, self.count = source, lines, 0

    def place(self, mark: Any) -> str:
        return f"{self.source}, line {mark.line + 1}" if self.lines else self.source

    def read(self, content: str | bytes) -> Any:
        try:
            root = yaml.compose(content, yaml.BaseLoader)
        except yaml.MarkedYAMLError as error:
            problem = f"{error.context + ', ' if error.context else ''}{error.problem}"
            if "'\\t'" in problem:
                problem = "a tab, which YAML does not allow here; use spaces"
            mark = error.context_mark if "simple key" in problem or "flow" in problem else None
            raise located(problem, self.place(mark or error.problem_mark)) from None
        except yaml.YAMLError:
            raise located("not plain text; save it as UTF-8", self.source) from None
        except RecursionError:
            raise located(f"nested deeper than the limit of {MAX_DEPTH}", self.source) from None
        return None if root is None else self.value(root, "", 0)

    def value(self, node: yaml.Node, key: str, depth: int) -> Any:
        self.count += 1
        if depth > MAX_DEPTH or self.count > MAX_VALUES:
            limit = f"{MAX_DEPTH} levels of nesting" if depth > MAX_DEPTH else f"{MAX_VALUES} values"
            raise located(f"past the limit of {limit}, aliases included", self.place(node.start_mark))
        if isinstance(node, yaml.MappingNode):
            return self.mapping(node, depth)
        if isinstance(node, yaml.SequenceNode):
            self.check_commas(node, key)
            return [self.value(item, key, depth + 1) for item in node.value]
        if self.lines and key.casefold() == "n" and values.has_thousands(node.value):
            problem = f"{key}: {node.value} is ambiguous; write {node.value.replace(',', '')} or a list with spaces"
            raise located(problem, self.place(node.start_mark))
        return node.value

    def check_commas(self, node: yaml.SequenceNode, key: str) -> None:
        """YAML splits 1,000 in two. The spacing shows whether that was meant."""
        text, end = "", None
        for item in node.value:
            text += "," if end is not None and item.start_mark.index == end + 1 else ", "
            text, end = (
                text + (item.value if isinstance(item, yaml.ScalarNode) else "[]"),
                item.end_mark.index,
            )
        try:
            values.refuse_commas_in_numbers(text[2:])
        except ValueError as problem:
            raise located(InputError(str(problem), key), self.place(node.start_mark)) from None

    def mapping(self, node: yaml.MappingNode, depth: int) -> Located:
        own, merged = Located(), []
        for key_node, value_node in node.value:
            place = self.place(key_node.start_mark)
            if not isinstance(key_node, yaml.ScalarNode):
                raise located("a key must be a word", place)
            key = key_node.value
            value = self.value(value_node, key, depth + 1)
            if key.isdigit() and value == "":
                raise located(f",{key} is ambiguous; write numbers with no comma", place)
            if key == "<<":
                merged += value if isinstance(value, list) else [value]
                if not all(isinstance(part, Located) for part in merged):
                    raise located("<< must merge a mapping", place)
            elif key in own:
                raise located(f"{key}: is repeated (first at {own.places[key]}); keep one", place)
            else:
                own[key], own.places[key] = value, place
        for part in merged:
            taken = set(map(values.fold, own))
            for key in (key for key in part if values.fold(key) not in taken):
                own[key], own.places[key] = part[key], part.places[key]
        return own
