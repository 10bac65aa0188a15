"""Parses YAML as Kubernetes does, from libyaml's events, so that limits apply before memory is spent.

PyYAML's own loaders keep the last of two equal keys, recurse without bound, and hold a whole dump at once:
for a file of 10 MB, CSafeLoader peaks at 438 MB against 45, and takes 1.7 times the CPU.
"""

import math
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import yaml

from podspread.policies.errors import InputError

MAX_DEPTH = 100
MAX_OBJECT = 16 << 20  # With its aliases expanded. The API server takes no request above 3 MB.
_MAX_EXPANSION = 100  # Beyond MAX_OBJECT, aliases may add this many times what is written.
VALUE_SIZE = 32  # What any value counts as, on top of its text.

TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
TOO_LARGE = f"one object is larger than the limit of {MAX_OBJECT >> 20} MB"

Source = str | Iterator[bytes]

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_TEXT_TAGS = ("!", f"{_TAG}str", f"{_TAG}binary", f"{_TAG}timestamp")
_OTHER_TAGS = tuple(_TAG + name for name in ("null", "bool", "int", "float", "map", "seq", "merge"))
_SIGNS_OF_A_CUT = ("end of stream", "expected ':'", "expected ','", "expected node content")
_COMMON_MISTAKES = {
    r"^ *\t": "indent with spaces, not tabs",
    r"^```": "remove the Markdown fence",
    r"^ *//": "a comment starts with #",
    r"[:-]\xa0|^ *\xa0": "there is a no-break space on or just above this line",
}
_LONGEST_NUMBER = 40
_rules: Any = yaml.SafeLoader("")


class _Anchored(NamedTuple):
    value: Any
    size: int
    height: int


def read_yaml(source: Source, each_item: Callable[[Any], Any] | None = None) -> Iterator[Any]:
    """The documents that are not empty. `each_item` replaces each of a List's `items` once it is read."""
    try:
        yield from _Reader(source, each_item).documents()
    except yaml.MarkedYAMLError as error:
        problem = " ".join(filter(None, (error.problem, error.context)))
        if "nesting depth" in problem:  # Newer libyamls have a limit of their own, and look ahead.
            raise _at(error.problem_mark, TOO_DEEP) from None
        hint = _hint(problem, source, error.problem_mark)
        raise _at(error.problem_mark, f"not valid YAML: {problem}{hint}") from None
    except (yaml.YAMLError, UnicodeEncodeError) as error:
        raise InputError(f"not JSON or YAML: {str(error).splitlines()[0]}") from None


def duplicate(key: str) -> str:
    return f"duplicate key {key[:60]!r}; remove one of the two"


class _Stream:
    """libyaml buffers a whole scalar before it reports it, so limit what it may read without an event."""

    def __init__(self, pieces: Iterator[bytes], progress: Callable[[], int]) -> None:
        self._pieces = pieces
        self._progress = progress
        self._last = self._since = 0

    def read(self, _: int = 0, /) -> bytes:
        if self._progress() != self._last:
            self._last, self._since = self._progress(), 0
        if self._since > MAX_OBJECT:
            raise InputError(TOO_LARGE)
        piece = next(self._pieces, b"")
        self._since += len(piece)
        return piece


class _Reader:
    def __init__(self, source: Source, each_item: Callable[[Any], Any] | None) -> None:
        stream = source if isinstance(source, str) else _Stream(source, lambda: self._size)
        self._next: Callable[[], Any] = _Loader(stream).get_event
        self._each_item = each_item
        self._anchors: dict[str, _Anchored] = {}
        self._size = 0  # Of all that has been read, with aliases expanded.
        self._aliased = 0
        self._object_start = 0
        self._deepest = 0

    def documents(self) -> Iterator[Any]:
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.DocumentStartEvent):
                self._object_start = self._size
                if (document := self._value(self._next(), depth=0)) is not None:
                    yield document

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if not event.anchor:
            return self._written(event, depth)
        start, deepest, self._deepest = self._size, self._deepest, depth
        value = self._written(event, depth)
        self._anchors[event.anchor] = _Anchored(value, self._size - start, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return value

    def _written(self, event: Any, depth: int) -> Any:
        if event.tag and event.tag not in _TEXT_TAGS + _OTHER_TAGS:
            raise _at(event.start_mark, f"the tag {event.tag[:60]!r} is not supported by Kubernetes")
        if isinstance(event, yaml.ScalarEvent):
            self._count(event, VALUE_SIZE + len(event.value), depth)
            is_text = event.tag in _TEXT_TAGS if event.tag else event.style
            return event.value if is_text or len(event.value) > _LONGEST_NUMBER else _plain(event.value)
        self._count(event, VALUE_SIZE, depth)
        if isinstance(event, yaml.MappingStartEvent):
            return self._mapping(depth + 1)
        return [self._value(each, depth + 1) for each in self._until(yaml.SequenceEndEvent)]

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for event in self._until(yaml.MappingEndEvent):
            key = self._key(event, depth)
            if key == "<<":
                mapping[key] = [*mapping.get(key, ()), *self._merged(depth)]
            elif key in mapping:
                # Charts often repeat a label. At the top, it is a sign of documents joined without `---`.
                if depth == 1 or self._value(self._next(), depth) != mapping[key]:
                    raise _at(event.start_mark, duplicate(key))
            else:
                mapping[key] = (
                    self._items() if (key, depth) == ("items", 1) else self._value(self._next(), depth)
                )
        for source in mapping.pop("<<", ()):
            mapping = source | mapping
        return mapping

    def _key(self, event: Any, depth: int) -> str:
        key = self._value(event, depth)
        if isinstance(key, dict | list):
            raise _at(event.start_mark, "a key must be text; if this is a template, render it first")
        return str(event.value if isinstance(event, yaml.ScalarEvent) else key)

    def _merged(self, depth: int) -> list[dict[str, Any]]:
        value = self._value(event := self._next(), depth)
        sources = value if isinstance(value, list) else [value]
        if not all(isinstance(source, dict) for source in sources):
            raise _at(event.start_mark, "<< merges only mappings")
        return sources

    def _items(self) -> Any:
        event = self._next()
        if not self._each_item or not isinstance(event, yaml.SequenceStartEvent):
            return self._value(event, depth=1)
        items = []
        for each in self._until(yaml.SequenceEndEvent):
            self._object_start = self._size
            items.append(self._each_item(self._value(each, depth=2)))
        return items

    def _alias(self, event: Any, depth: int) -> Any:
        if not (anchored := self._anchors.get(event.anchor)):
            raise _at(event.start_mark, f"the alias *{event.anchor[:60]} comes before its anchor ends")
        self._aliased += anchored.size
        too_large = self._size + anchored.size - self._object_start > MAX_OBJECT
        if too_large or self._aliased > MAX_OBJECT + _MAX_EXPANSION * (self._size - self._aliased):
            raise _at(event.start_mark, f"aliases expand past the limit of {MAX_OBJECT >> 20} MB")
        self._count(event, anchored.size, depth + anchored.height)
        return anchored.value

    def _count(self, event: Any, size: int, depth: int) -> None:
        self._size += size
        if self._size - self._object_start > MAX_OBJECT:
            raise _at(event.start_mark, TOO_LARGE)
        if depth > self._deepest:
            self._deepest = depth
            if depth > MAX_DEPTH:
                raise _at(event.start_mark, TOO_DEEP)

    def _until(self, end: type) -> Iterator[Any]:
        while type(event := self._next()) is not end:
            yield event


@lru_cache(maxsize=4096)
def _plain(text: str) -> Any:
    """An unquoted scalar. As for Kubernetes, dates and `1:30` are text."""
    if re.fullmatch("0o[0-7]+", text):  # As file modes are written; PyYAML knows only 0644.
        return int(text, 8)
    tag = _rules.resolve(yaml.ScalarNode, text, (True, False))
    if tag not in _OTHER_TAGS or ":" in text or text == "<<":
        return text
    try:
        value = _rules.yaml_constructors[tag](_rules, yaml.ScalarNode(tag, text))
    except ValueError:
        return text
    if not isinstance(value, float):
        return value
    return number(value) if math.isfinite(value) else text


def number(value: float) -> float:
    """Read 3.0 as 3, as kubectl does."""
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def _hint(problem: str, source: Source, mark: Any) -> str:
    if isinstance(source, str) and mark:
        nearby = "\n".join(source.split("\n", mark.line + 1)[max(mark.line - 2, 0) : mark.line + 1])
        for mistake, advice in _COMMON_MISTAKES.items():
            if re.search(mistake, nearby, re.MULTILINE):
                return f"; {advice}"
    return "; is it cut short?" if any(sign in problem for sign in _SIGNS_OF_A_CUT) else ""


def _at(mark: Any, problem: str) -> InputError:
    return InputError(f"line {mark.line + 1}: {problem}" if mark else problem)
