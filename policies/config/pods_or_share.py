"""The settings that take a number of pods or a share of the replicas, from a policy or an annotation."""

import re
from typing import Annotated

import msgspec

from podspread.policies.config.field_types import Count
from podspread.policies.config.validate import WrittenAs
from podspread.policies.errors import InputError

_PATTERN = r"([0-9]{1,9})|(100|[0-9]{1,2})%"


class ExtraSkew(msgspec.Struct, frozen=True):
    """The skew beyond maxSkew that the reconciler leaves alone. A share is rounded down."""

    pods: int = 0
    percent: int = 0

    def of(self, replicas: int) -> int:
        return self.pods + replicas * self.percent // 100


class MinOnDemand(msgspec.Struct, frozen=True):
    """The replicas to keep off spot nodes. A share is rounded up. It is false if it asks for none."""

    pods: int = 0
    percent: int = 0

    def __bool__(self) -> bool:
        return bool(self.pods or self.percent)

    def __str__(self) -> str:
        return f"{self.percent}%" if self.percent else str(self.pods)

    def of(self, replicas: int) -> int:
        return min(replicas, self.pods + (replicas * self.percent + 99) // 100)


def parse_extra_skew(given: str | int) -> ExtraSkew:
    return ExtraSkew(*_pods_and_percent(given))


def parse_min_on_demand(given: str | int) -> MinOnDemand:
    return MinOnDemand(*_pods_and_percent(given))


def _pods_and_percent(given: str | int) -> tuple[int, int]:
    if isinstance(given, int):
        return given, 0
    if match := re.fullmatch(_PATTERN, given.strip()):
        return int(match[1] or 0), int(match[2] or 0)
    raise InputError(f"{given[:60]!r} is neither a number of pods nor a share of them such as 10%")


_Written = Annotated[
    Count | str,
    msgspec.Meta(
        description="a number of pods, or a share of them such as 10%",
        extra_json_schema={"pattern": rf"^\s*({_PATTERN})\s*$"},
    ),
]
ExtraSkewSetting = Annotated[ExtraSkew, WrittenAs(_Written, parse_extra_skew)]
MinOnDemandSetting = Annotated[MinOnDemand, WrittenAs(_Written, parse_min_on_demand)]
