"""Reads YAML as plain data that remembers its line numbers. Tags are refused."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import yaml

from ckprof.registry.errors import InputError
from ckprof.registry.reading import quoted, read_file, scalar

MOST_MIB = 4
MOST_DEPTH = 8
MOST_VALUES = 500_000
"""The limit for one file. An alias counts as all the values that it stands for."""
_CHARACTERS_PER_VALUE = 64

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_MERGE = "<<"


class Block(dict[str, Any]):
    """A YAML mapping, with the line where it starts and the line of each key."""

    def __init__(self, line: int) -> None:
        super().__init__()
        self.line = line
        self.lines: dict[str, int] = {}


class Items(list[Any]):
    """A YAML sequence, with the line of each item."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[int] = []


def read_documents(path: Path) -> list[Block]:
    """Return the documents of a file that are not empty."""
    return documents_in(read_file(path, MOST_MIB), path)


def documents_in(text: str, path: Path) -> list[Block]:
    documents = values_in(text, path)
    for line, document in documents:
        if not isinstance(document, Block):
            raise InputError(
                f"{path}, line {line}: expected a family, with keys op, kernel and needs"
            )
    return [document for _, document in documents]


def values_in(
    text: str, path: Path, read_word: Callable[[str], object] = scalar
) -> list[tuple[int, Any]]:
    """Return each document that is not empty, with the line where it starts."""
    # Text that is pasted from a web page has these where it shows spaces.
    text = text.replace("\N{NO-BREAK SPACE}", " ")
    try:
        return list(_Reader(path, text, read_word).documents())
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        where = f"{path}, line {mark.line + 1}" if mark else path
        if mark and re.match(r" *\t", "".join(text.splitlines()[mark.line : mark.line + 1])):
            raise InputError(f"{where}: YAML is indented with spaces, not tabs") from None
        began = f" ({error.context} on line {at.line + 1})" if (at := error.context_mark) else ""
        raise InputError(f"{where}: not valid YAML: {error.problem}{began}") from None
    except yaml.YAMLError:
        raise InputError(f"{path}: not valid YAML: it holds control characters") from None


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


class _Reader:
    """Builds values from the parser's events, so the limits apply before anything is built."""

    def __init__(self, path: Path, text: str, read_word: Callable[[str], object]) -> None:
        self.path, self.read_word = path, read_word
        self.events: Iterator[Any] = yaml.parse(text, _Loader)
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        """For each anchor: its value, how many values that holds, and how deeply they nest."""
        self.values = 0
        self.deepest = 0

    def documents(self) -> Iterator[tuple[int, Any]]:
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                document = self._value(first := next(self.events), depth=0)
                if document != "":
                    yield _line(first), document

    def _error(self, event: Any, rule: str) -> InputError:
        return InputError(f"{self.path}, line {_line(event)}: {rule}")

    def _until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self.events), end):
            yield event

    def _count(self, event: Any, values: int, depth: int) -> None:
        self.values += values
        self.deepest = max(self.deepest, depth)
        if depth > MOST_DEPTH:
            raise self._error(event, f"nested more than {MOST_DEPTH} levels deep")
        if self.values > MOST_VALUES:
            raise self._error(event, f"more than {MOST_VALUES} values, counting those of aliases")

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self._error(event, f"no anchor {quoted(event.anchor)} ends before its alias")
            known, size, levels = self.anchors[event.anchor]
            self._count(event, size, depth + levels)
            return known
        if event.tag:
            raise self._error(event, f"only plain data is read; remove the tag {quoted(event.tag)}")
        before, deepest, self.deepest = self.values, self.deepest, depth
        # A long word counts as several values, because aliases could repeat it at no cost.
        self._count(event, 1 + len(getattr(event, "value", "")) // _CHARACTERS_PER_VALUE, depth)
        if isinstance(event, yaml.ScalarEvent):
            value: Any = self.read_word(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._items(depth)
        else:
            value = self._block(event, depth)
        if event.anchor:
            self.anchors[event.anchor] = (value, self.values - before, self.deepest - depth)
        self.deepest = max(self.deepest, deepest)
        return value

    def _items(self, depth: int) -> Items:
        items = Items()
        for event in self._until(yaml.SequenceEndEvent):
            items.lines.append(_line(event))
            items.append(self._value(event, depth + 1))
        return items

    def _block(self, start: Any, depth: int) -> Block:
        block = Block(_line(start))
        for event in self._until(yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(event, "a key must be one word")
            if first := block.lines.get(event.value):
                raise self._error(event, f"{quoted(event.value)} is already given on line {first}")
            block.lines[event.value] = _line(event)
            value = self._value(next(self.events), depth + 1)
            if event.value != _MERGE:
                block[event.value] = value
                continue
            for merged in value if isinstance(value, list) else [value]:
                if not isinstance(merged, Block):
                    raise self._error(event, f"{_MERGE} takes a mapping or a list of mappings")
                block.update({**merged, **block})
        return block
