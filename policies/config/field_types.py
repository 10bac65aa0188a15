"""The numbers, names and selectors that keys of the configuration take.

The patterns also go into the chart's schema, so Go must understand them: use no lookahead.
"""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from podspread.policies.config.validate import BadKey, Mark, Section, WrittenAs
from podspread.policies.errors import InputError
from podspread.policies.model import Requirement, Selector

_INT32 = 2**31 - 1  # The type of maxSkew and minDomains in a pod.
_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_DOMAIN = rf"{_LABEL}(\.{_LABEL})*"
_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"


def matching(pattern: str, description: str, max_length: int | None = None) -> Meta:
    # In Python, `$` would let a trailing newline through.
    return Meta(pattern=rf"^({pattern})\Z", description=description, max_length=max_length)


def _check_prefix(key: str) -> str:
    if len(key.rpartition("/")[0]) > 253:
        raise InputError("the prefix of a label key has at most 253 characters")
    return key


def _unique(items: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(items))


_LABEL_KEY = matching(f"({_DOMAIN}/)?{_NAME}", "a label key such as example.com/rack", 317)

Count = Annotated[int, Meta(ge=0, le=_INT32, description=f"a whole number from 0 to {_INT32}")]
PositiveCount = Annotated[int, Meta(ge=1, le=_INT32, description=f"a whole number from 1 to {_INT32}")]
Text = Annotated[str, Meta(min_length=1, description="text")]
DnsLabel = Annotated[str, matching(_LABEL, "a DNS label: up to 63 lower-case letters, digits and dashes", 63)]
LabelKey = Annotated[str, WrittenAs(Annotated[str, _LABEL_KEY], _check_prefix)]
LabelKeys = Annotated[tuple[str, ...], WrittenAs(list[LabelKey], _unique)]
LabelValue = Annotated[
    str, matching(f"({_NAME})?", "a label value: up to 63 letters, digits, '-', '_' and '.'")
]
OwnerKind = Annotated[
    str, matching(rf"[A-Z][A-Za-z0-9]*(\.{_DOMAIN})?", "a Kind.group such as StatefulSet.apps")
]


class Operator(StrEnum):
    IN = "In"
    NOT_IN = "NotIn"
    EXISTS = "Exists"
    DOES_NOT_EXIST = "DoesNotExist"


class Expression(Section, frozen=True):
    key: LabelKey
    operator: Operator
    values: tuple[LabelValue, ...] = ()

    def check(self) -> None:
        if bool(self.values) != (self.operator in (Operator.IN, Operator.NOT_IN)):
            wanted = "no values" if self.values else "at least one value"
            raise BadKey("values", f"{self.operator} takes {wanted}")


class LabelSelector(Section, frozen=True):
    """No part may be null: a selector without that part would select more pods than its author meant."""

    match_labels: Annotated[dict[LabelKey, Annotated[LabelValue, Mark.NOT_BLANK]], Mark.NOT_BLANK] = {}  # noqa: RUF012
    match_expressions: Annotated[tuple[Expression, ...], Mark.NOT_BLANK] = ()

    def to_selector(self) -> Selector:
        expressions = (
            Requirement(each.key, each.operator.value, tuple(dict.fromkeys(each.values)))
            for each in self.match_expressions
        )
        return Selector.of(self.match_labels, expressions)


PodSelector = Annotated[Selector, WrittenAs(LabelSelector, LabelSelector.to_selector), Mark.NOT_BLANK]
