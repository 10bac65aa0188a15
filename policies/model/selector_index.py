"""Finds the selectors that match some labels, without trying them all."""

from collections.abc import Hashable, Iterator
from itertools import count
from typing import Any, Generic, NamedTuple, TypeVar

from podspread.policies.model.selectors import Labels, Selector

_Item = TypeVar("_Item", bound=Hashable)
_Label = tuple[str, str] | None  # None holds the selectors that require no particular value.


class _Filed(NamedTuple):
    labels: list[_Label]
    items: dict[Any, int]  # Those that have this selector, each with its serial number.


class SelectorIndex(Generic[_Item]):
    """Items that each have a selector, which is filed under the values of one of its `In` requirements."""

    def __init__(self) -> None:
        self._selectors: dict[_Item, Selector] = {}
        self._filed: dict[Selector, _Filed] = {}
        self._by_label: dict[_Label, dict[Selector, _Filed]] = {}
        self._serials = count()

    def __len__(self) -> int:
        return len(self._selectors)

    def __iter__(self) -> Iterator[_Item]:
        return iter(self._selectors)

    def add(self, item: _Item, selector: Selector) -> None:
        """The item must not be in the index."""
        self._selectors[item] = selector
        (self._filed.get(selector) or self._file(selector)).items[item] = next(self._serials)

    def remove(self, item: _Item) -> None:
        filed = self._filed[selector := self._selectors.pop(item)]
        del filed.items[item]
        if filed.items:
            return
        del self._filed[selector]
        for label in filed.labels:
            del self._by_label[label][selector]
            if not self._by_label[label]:
                del self._by_label[label]

    def matching(self, labels: Labels) -> list[_Item]:
        """The items whose selectors match the labels, in the order in which they were added."""
        found = [
            (serial, item)
            for label in (*labels.items(), None)
            if label in self._by_label
            for selector, filed in self._by_label[label].items()
            if selector.matches(labels)
            for item, serial in filed.items.items()
        ]
        return [item for _, item in sorted(found)]

    def _file(self, selector: Selector) -> _Filed:
        choices: list[list[_Label]] = [
            [(each.key, value) for value in dict.fromkeys(each.values)]
            for each in selector.requirements
            if each.operator == "In"
        ]
        filed = self._filed[selector] = _Filed(min(choices, key=self._crowding) if choices else [None], {})
        for label in filed.labels:
            self._by_label.setdefault(label, {})[selector] = filed
        return filed

    def _crowding(self, labels: list[_Label]) -> int:
        """Workloads share labels such as their release's name, and those tell few selectors apart."""
        return sum(len(self._by_label.get(label, ())) for label in labels)
