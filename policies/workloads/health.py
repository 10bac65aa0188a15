"""Whether workloads that are judged together still work, given how many of their replicas are Ready."""

from collections.abc import Callable
from enum import Enum, auto

import msgspec

from podspread.policies import names
from podspread.policies.model import NodeSet
from podspread.policies.workloads.workload import Workload


class Health(Enum):
    DOWN = auto()
    NO_QUORUM = auto()
    WORKING = auto()


class Quorum(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    members: int  # As many as the owners want, whether or not their pods exist.
    needed: int
    system: str | None  # None if it is declared.
    sure: bool

    def __str__(self) -> str:
        needs = f"{self.needed} of its {self.members} members"
        if self.system is None:
            return f"{names.QUORUM} asks for {needs}"
        if self.sure:
            return f"{self.system} needs {needs}"
        return f"{self.system} probably needs {needs}; set {names.QUORUM} to majority, a number or none"


class Peers(msgspec.Struct, eq=False, gc=False):
    """Workloads that are one service, or the members of one quorum. Most workloads are alone in theirs."""

    workloads: tuple[Workload, ...]
    desired: tuple[int, ...]  # The replicas that the owner of each wants.
    replicas: int  # Of them all, with those that their owners want and lack.
    quorum: Quorum | None

    def health(self, ready: Callable[[Workload], int]) -> Health:
        """`ready` gives each workload's Ready replicas. An extra pod of a rollout is no further member."""
        if all(each.is_down(ready=ready(each)) for each in self.workloads):
            return Health.DOWN
        if self.quorum and sum(map(min, map(ready, self.workloads), self.desired)) < self.quorum.needed:
            return Health.NO_QUORUM
        return Health.WORKING

    def stop_without(self, lost: NodeSet) -> bool:
        """Whether they work now, and would not without those nodes. Costs as much as they have pods."""
        now, after = self.health(lambda it: it.ready), self.health(lambda it: it.ready_without(lost))
        return now is Health.WORKING and after is not Health.WORKING
