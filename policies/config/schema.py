"""Every key of the configuration, with its type and default. Durations are in seconds.

To add a key, add a field and run `make schema`. A rule that involves several keys goes in `check`.
"""

from collections import defaultdict
from collections.abc import Mapping
from enum import StrEnum
from functools import cached_property
from typing import Annotated

import msgspec
from msgspec.structs import replace

from podspread.policies import names
from podspread.policies.config.duration import Duration, PositiveDuration
from podspread.policies.config.field_types import (
    Count,
    DnsLabel,
    LabelKey,
    LabelKeys,
    LabelValue,
    OwnerKind,
    PodSelector,
    PositiveCount,
    Text,
)
from podspread.policies.config.pods_or_share import ExtraSkew as ExtraSkew
from podspread.policies.config.pods_or_share import ExtraSkewSetting, MinOnDemand, MinOnDemandSetting
from podspread.policies.config.tolerance import Tolerance
from podspread.policies.config.validate import BadKey, Mark, Section, WrittenAs, shown
from podspread.policies.config.windows import Window
from podspread.policies.errors import InputError
from podspread.policies.model import Labels, Selector, SpreadMethod, Strength
from podspread.policies.model.nodes.spot import PROVIDERS_SPOT_NODES
from podspread.policies.model.selector_index import SelectorIndex

# As a default in `Rebalance`: loading replaces it with the reconciler's setting of the same name.
FROM_RECONCILER = -1.0


class Mode(StrEnum):
    OBSERVE = "observe"
    MUTATE = "mutate"
    ENFORCE = "enforce"


class Inject(StrEnum):
    AUTO = "auto"
    ALWAYS = "always"
    NEVER = "never"


class MoveMethod(StrEnum):
    AUTO = "auto"  # Like surge, but it evicts first only under a budget, and leaves a closed budget alone.
    EVICT = "evict"
    SURGE = "surge"  # Evicts first where a workload cannot be surged.
    SURGE_ONLY = "surgeOnly"


class SpreadRule(Section, frozen=True, kw_only=True):
    topology_key: LabelKey
    method: SpreadMethod = SpreadMethod.TOPOLOGY_SPREAD
    strength: Strength = Strength.PREFERRED
    max_skew: PositiveCount = 1
    extra_skew: ExtraSkewSetting = ExtraSkew()
    min_domains: PositiveCount = 1
    inject: Inject = Inject.AUTO
    domains: tuple[LabelValue, ...] = ()  # These count even while they have no node.

    def check(self) -> None:
        if self.domains and self.topology_key == names.HOSTNAME:
            raise BadKey("domains", f"a node that does not exist has no {names.HOSTNAME} yet; remove it")
        one_per_domain = (self.method, self.strength) == (SpreadMethod.ANTI_AFFINITY, Strength.REQUIRED)
        if one_per_domain and self.topology_key != names.HOSTNAME:
            raise InputError(
                f"required antiAffinity is for {names.HOSTNAME} only; use method: topologySpread"
            )


class Match(Section, frozen=True):
    namespace: DnsLabel
    selector: PodSelector = msgspec.field(default=Selector(), name="podSelector")

    def matches(self, namespace: str, labels: Labels) -> bool:
        return namespace == self.namespace and self.selector.matches(labels)


class Protect(Section, frozen=True, kw_only=True):
    """Which pods are never evicted."""

    critical: bool = True
    host_path: bool = True
    host_port: bool = True
    persistent_volume: bool = True
    devices: bool = True
    stateful_empty_dir: bool = True
    empty_dir: bool = True
    without_budget: bool = False


class Rebalance(Section, frozen=True, kw_only=True):
    protect: Protect = Protect()
    owner_kinds: frozenset[OwnerKind] = frozenset(
        {"ReplicaSet.apps", "StatefulSet.apps", "ReplicationController"}
    )
    settle: Duration = FROM_RECONCILER
    move_timeout: PositiveDuration = FROM_RECONCILER
    windows: tuple[Window, ...] = ()
    manage_deletion_cost: bool = False
    method: MoveMethod = MoveMethod.AUTO
    request_room: bool = False
    room_timeout: PositiveDuration = 900.0
    evacuate: bool = False

    @property
    def surges(self) -> bool:
        return self.method is not MoveMethod.EVICT

    def check(self) -> None:
        for key, wanted in (("requestRoom", self.request_room), ("evacuate", self.evacuate)):
            if wanted and not self.surges:
                raise BadKey(key, "it needs method: auto, surge or surgeOnly")


class Spot(Section, frozen=True, kw_only=True):
    min_on_demand: MinOnDemandSetting = MinOnDemand()
    move_back: bool = False


def _one_rule_per_key(entries: dict[str, SpreadRule]) -> tuple[SpreadRule, ...]:
    first_with: dict[str, str] = {}
    for name, rule in entries.items():
        if (first := first_with.setdefault(rule.topology_key, name)) != name:
            problem = f"spread.{shown(first)} has {rule.topology_key} too; a policy has one entry for a key"
            raise BadKey(f"{shown(name)}.topologyKey", problem)
    return tuple(entries.values())


class Policy(Section, frozen=True, kw_only=True):
    name: Annotated[str, Mark.NOT_A_KEY] = ""
    mode: Mode = Mode.ENFORCE  # Loading lowers it to the configuration's mode.
    match: tuple[Match, ...] = ()
    spread: Annotated[tuple[SpreadRule, ...], WrittenAs(dict[str, SpreadRule], _one_rule_per_key)] = ()
    sibling_labels: LabelKeys = ()
    rebalance: Rebalance = Rebalance()
    spot: Spot = Spot()


class Daemons(Section, frozen=True, kw_only=True):
    owner_kinds: frozenset[OwnerKind] = frozenset()
    match: tuple[Match, ...] = ()


class ZoneBalance(Section, frozen=True, kw_only=True):
    enabled: bool = False
    tolerance: Tolerance = 10


class LossKind(StrEnum):
    ZONE = "zone"
    NODE = "node"
    SPOT = "spot"


class DrillSettings(Section, frozen=True, kw_only=True):
    enabled: bool = True
    interval: PositiveDuration = 300.0
    lose: frozenset[LossKind] = frozenset(LossKind)
    reports: bool = True


class ReconcilerSettings(Section, frozen=True, kw_only=True):
    enabled: bool = True
    settle: Duration = 60.0
    move_timeout: PositiveDuration = 300.0
    outage_hold: Duration = 900.0
    max_concurrent_moves: PositiveCount = 10
    max_moves_per_hour: PositiveCount = 120
    max_room_requests_per_hour: PositiveCount = 10
    scheduler_names: frozenset[Text] = frozenset(
        {"default-scheduler", "gke.io/optimize-utilization-scheduler"}
    )
    zone_balance: ZoneBalance = ZoneBalance()
    drill: DrillSettings = DrillSettings()

    @property
    def writes_reports(self) -> bool:
        return self.enabled and self.drill.enabled and self.drill.reports


def _with_names(policies: dict[str, Policy]) -> dict[str, Policy]:
    if names.NO_POLICY in policies:
        raise BadKey(
            names.NO_POLICY, f"the name {names.NO_POLICY} is reserved for opting out; choose another"
        )
    return {name: replace(policy, name=name) for name, policy in policies.items()}


_PolicyName = Annotated[DnsLabel, msgspec.Meta(extra_json_schema={"not": {"const": names.NO_POLICY}})]
_Policies = Annotated[Mapping[str, Policy], WrittenAs(dict[_PolicyName, Policy], _with_names)]


class Config(Section, frozen=True, kw_only=True, dict=True):
    mode: Mode = Mode.ENFORCE
    policies: _Policies = msgspec.field(default_factory=dict)  # In order of name.
    anti_affinity_node_limit: Count = 300
    spot_nodes: tuple[PodSelector, ...] = PROVIDERS_SPOT_NODES
    daemons: Daemons = Daemons()
    reconciler: ReconcilerSettings = ReconcilerSettings()

    @cached_property
    def surges(self) -> bool:
        return any(policy.rebalance.surges for policy in self.policies.values())

    def matching(self, namespace: str, labels: Labels) -> list[str]:
        """The names of the policies whose `match` selects such a pod, in order. The others are not tried."""
        index = self._matches.get(namespace)
        return [name for name, _ in index.matching(labels)] if index else []

    @cached_property
    def _matches(self) -> dict[str, SelectorIndex[tuple[str, int]]]:
        by_namespace: dict[str, SelectorIndex[tuple[str, int]]] = defaultdict(SelectorIndex)
        for name, policy in self.policies.items():
            for number, match in enumerate(policy.match):
                by_namespace[match.namespace].add((name, number), match.selector)
        return by_namespace
