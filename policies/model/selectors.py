"""Label selectors and node selectors, and what they match."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Literal, Self

import msgspec

Labels = Mapping[str, str]

_Operator = Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
_OPPOSITES: dict[_Operator, _Operator] = {
    "In": "NotIn",
    "NotIn": "In",
    "Exists": "DoesNotExist",
    "DoesNotExist": "Exists",
}
_INTEGER = re.compile(r"[+-]?[0-9]{1,18}")


class Requirement(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One expression of a selector. `Gt` and `Lt` are for nodes only."""

    key: str
    operator: _Operator
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether a label with this value, or a missing one, meets the requirement."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        numbers = (value or "", *self.values[:2])
        if len(numbers) != 2 or not all(map(_INTEGER.fullmatch, numbers)):
            return False
        actual, limit = map(int, numbers)
        return actual > limit if self.operator == "Gt" else actual < limit

    def negated(self) -> "Requirement":
        """For the operators of a label selector."""
        return Requirement(self.key, _OPPOSITES[self.operator], self.values)

    def __str__(self) -> str:
        if self.operator in ("Exists", "DoesNotExist"):
            return self.key if self.operator == "Exists" else f"!{self.key}"
        return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"


class Selector(msgspec.Struct, frozen=True, cache_hash=True, gc=False):
    """Requirements that must all hold. With none, it matches everything."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, labels: Labels, expressions: Iterable[Requirement] = ()) -> Self:
        """From `matchLabels` and `matchExpressions`."""
        exact = (Requirement(key, "In", (value,)) for key, value in sorted(labels.items()))
        return cls((*exact, *expressions))

    def matches(self, labels: Labels) -> bool:
        for requirement in self.requirements:  # noqa: SIM110 (on every hot path; a generator doubles the cost)
            if not requirement.accepts(labels.get(requirement.key)):
                return False
        return True

    def narrowed(self, labels: Labels, *, same: Iterable[str], other: Iterable[str] = ()) -> "Selector":
        """With `matchLabelKeys` and `mismatchLabelKeys` merged in. Keys that the pod lacks are skipped."""
        added = [Requirement(key, "In", (labels[key],)) for key in same if key in labels]
        added += [Requirement(key, "NotIn", (labels[key],)) for key in other if key in labels]
        return Selector(tuple(dict.fromkeys((*self.requirements, *added))))

    def to_dict(self) -> dict[str, Any]:
        """As the API's LabelSelector."""
        labels: dict[str, str] = {}
        expressions = []
        for each in self.requirements:
            if each.operator == "In" and len(each.values) == 1 and each.key not in labels:
                labels[each.key] = each.values[0]
            else:
                expressions.append(msgspec.json.decode(msgspec.json.encode(each)))
        fields = {"matchLabels": labels, "matchExpressions": expressions}
        return {name: value for name, value in fields.items() if value}

    def __str__(self) -> str:
        """As the API's `labelSelector` parameter."""
        return ",".join(map(str, self.requirements))


class NodeTerm(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """One term of a node selector. Unlike a label selector, an empty one matches nothing."""

    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


def narrowest(
    selector: Selector, index: Callable[[str], Mapping[str, Collection[str]]], everything: Collection[str]
) -> Collection[str]:
    """The fewest names that one `In` requirement leaves. `index` gives the names for each value of a key."""
    groups = [everything]
    for each in selector.requirements:
        if each.operator == "In":
            by_value = index(each.key)
            named = [by_value[value] for value in each.values if value in by_value]
            groups = min(groups, named, key=lambda groups: sum(map(len, groups)))
    return groups[0] if len(groups) == 1 else {name: None for group in groups for name in group}
