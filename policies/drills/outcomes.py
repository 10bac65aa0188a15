"""A drill cut down to what tells whether a change makes things better or worse."""

from collections.abc import Collection
from typing import NamedTuple

from podspread.policies import names
from podspread.policies.drills.cluster import ClusterFinding
from podspread.policies.drills.report import Effect, Failure, Impact
from podspread.policies.model import OwnerRef

_HARM = {impact: harm for harm, impact in enumerate(reversed(Impact))}


class _Harm(NamedTuple):
    """More is worse. A workload that is degraded and surely recovers has none."""

    impact: int = 0
    stuck: int = 0
    contended: int = 0

    @classmethod
    def of(cls, effect: Effect) -> "_Harm":
        return cls(_HARM[effect.impact], len(effect.stuck), effect.contended)

    def exceeds(self, other: "_Harm") -> bool:
        return any(mine > theirs for mine, theirs in zip(self, other, strict=True))

    def with_worst_of(self, other: "_Harm") -> "_Harm":
        return _Harm(*map(max, self, other))


_NONE = _Harm()


class Outcomes:
    def __init__(self, failures: list[Failure]) -> None:
        self._by_loss: dict[tuple[OwnerRef, str, str], _Harm] = {}
        self._by_key: dict[tuple[OwnerRef, str], _Harm] = {}
        self._others: set[tuple[object, ...]] = set()
        for failure in failures:
            key, domain = failure.key, failure.domain
            for effect in failure.effects:
                if (harm := _Harm.of(effect)) != _NONE:
                    owner = effect.workload.owner
                    self._by_loss[owner, key, domain] = harm
                    self._by_key[owner, key] = harm.with_worst_of(self._by_key.get((owner, key), _NONE))
            victims = failure.preemption.victims if failure.preemption else ()
            self._others.update((key, domain, "preempted", each) for each in victims)
            self._others.update((key, domain, "affected", it.need.workload.owner) for it in failure.affected)
            self._others.update((key, domain, it.reason, it.name) for it in failure.cluster if not it.passing)

    def worse_than(self, before: "Outcomes", *, moved: Collection[OwnerRef] = ()) -> set[object]:
        """The workloads that fare worse, and whatever else is new.

        The pods of the `moved` may be in any domain now, so only their worst for each key is compared.
        Any rollout may put them on spot or off it, so that loss is then not compared at all.
        """
        by_chance = names.SPOT if moved else None
        worse: set[object] = {each for each in self._others - before._others if each[0] != by_chance}
        for loss, harm in self._by_loss.items():
            owner, key, _ = loss
            if key == by_chance:
                continue
            earlier = before._by_key.get((owner, key)) if owner in moved else before._by_loss.get(loss)
            if harm.exceeds(earlier or _NONE):
                worse.add(owner)
        return worse

    def helps(self, owner: OwnerRef, failure: Failure, before: "Outcomes", *, spread_over: str) -> bool:
        """A spread rule leaves the scheduler to choose the nodes, and the domains that get a pod more.

        So it helps only against one of its domains or one node, and is judged by the worst of them all.
        """
        loss = owner, failure.key, failure.domain
        old, new = before._by_loss.get(loss, _NONE), self._by_loss.get(loss, _NONE)
        if spread_over:
            if "," in failure.domain or failure.key not in (spread_over, names.HOSTNAME):
                return False
            for key in (spread_over, failure.key):
                new = new.with_worst_of(self._by_key.get((owner, key), _NONE))
        return not new.exceeds(old) and (
            new.impact < old.impact or (new.stuck < old.stuck and not new.contended)
        )

    def stops_the_cluster(self, failure: Failure, finding: ClusterFinding) -> bool:
        return (failure.key, failure.domain, finding.reason, finding.name) in self._others
