"""Finds a fix for each finding that may have one, and keeps it if a second drill shows that it helps."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import reduce
from operator import add
from typing import NamedTuple

from podspread.policies import names
from podspread.policies.drills.advice import spread_may_help
from podspread.policies.drills.cluster import ClusterFinding, ClusterReason
from podspread.policies.drills.losses import SPOT
from podspread.policies.drills.outcomes import Outcomes
from podspread.policies.drills.report import Failure
from podspread.policies.drills.risk import Exposure, exposures
from podspread.policies.model import OwnerRef
from podspread.policies.model.nodes.domains import in_domains
from podspread.policies.simulation.remedies.allowance import SHORT_OF_ROOM, Allowance
from podspread.policies.simulation.remedies.fix import Fix
from podspread.policies.simulation.remedies.patched import with_fix
from podspread.policies.simulation.remedies.patches import spreading, unsticking
from podspread.policies.simulation.remedies.webhooks import exempting, with_exemption
from podspread.policies.simulation.stuck import Setting, StuckReason
from podspread.policies.workloads.scope import Scope

_UNTRIED = "some fixes were not tried, to save time; choose a namespace or a workload to see its fixes"


class _Candidate(NamedTuple):
    exposure: Exposure
    fixes: list[Fix]  # The first is tried first.

    @property
    def owner(self) -> OwnerRef:
        return self.exposure.workload.owner

    def offer_where_it_helps(self, before: Outcomes, after: Outcomes) -> bool:
        fix, cases = self.fixes[0], self.exposure.cases
        helped = [
            it for it in cases if after.helps(self.owner, it.failure, before, spread_over=fix.spreads_over)
        ]
        for case in helped:
            case.effect.fix = fix
        return bool(helped)


class FixFinder:
    """`again` drills every workload as the snapshot then stands, and also loses each domain of these keys."""

    def __init__(
        self,
        failures: list[Failure],
        scope: Scope,
        again: Callable[[list[str]], list[Failure]],
        allowance: Allowance,
    ) -> None:
        self._failures, self._scope, self._allowance = failures, scope, allowance
        asked = dict.fromkeys((names.ZONE, names.HOSTNAME, *(each.key for each in failures)))
        # `again` would take a node label that is called spot for the spot nodes.
        labels = (key for key in asked if key != SPOT and scope.snapshot.nodes.labelled(key))
        spot = (each.key for each in failures if each.is_spot)
        keys = self._keys = list(dict.fromkeys((*labels, names.HOSTNAME, *spot)))
        self._again: Callable[[], Outcomes] = lambda: Outcomes(again(keys))
        self._lacks_room = any(each.lacking for each in failures)
        self._passes = (1 + len(keys)) * (SHORT_OF_ROOM if self._lacks_room else 1)  # Of one drill.
        self._gave_up = False

    def offer(self, *, is_complete: bool) -> list[str]:
        """Writes the fixes into the failures, and returns warnings.

        `is_complete`: the failures are those of every workload, for each of the default losses.
        """
        if not any(each.cluster or any(it.advice for it in each.effects) for each in self._failures):
            return []
        if not self._allowance.covers(self._passes * (1 if is_complete else 2)):
            return [_UNTRIED]
        locked, candidates = (
            self._locked_webhooks(),
            list(filter(None, map(self._candidate, exposures(self._failures)))),
        )
        if locked or candidates:
            self._allowance.spend(0 if is_complete else self._passes)
            before = Outcomes(self._failures) if is_complete else self._again()
            for cases in locked.values():
                self._offer_to_webhook(cases, before)
            self._offer_to_workloads(candidates, before)
        return [_UNTRIED] * self._gave_up

    def _locked_webhooks(self) -> dict[str, list[tuple[Failure, ClusterFinding]]]:
        locked = defaultdict(list)
        for failure in self._failures:
            for finding in failure.cluster:
                if finding.locked_by:
                    locked[finding.name].append((failure, finding))
        return locked

    def _offer_to_webhook(self, cases: list[tuple[Failure, ClusterFinding]], before: Outcomes) -> None:
        refusals = [each for _, finding in cases for each in finding.locked_by]
        if not (fix := exempting(refusals)):
            return
        with with_exemption(refusals, fix, self._scope.snapshot):
            after = self._drill_again()
        if after and not after.worse_than(before):
            for failure, finding in cases:
                if not after.stops_the_cluster(failure, finding):
                    failure.cluster[failure.cluster.index(finding)] = finding._replace(fix=fix)

    def _offer_to_workloads(self, candidates: list[_Candidate], before: Outcomes) -> None:
        # One fix could seem to help only because another frees room, or keeps a webhook up.
        reasons = {it.reason for each in self._failures for it in each.cluster}
        entangled = self._lacks_room or ClusterReason.WEBHOOK_DOWN in reasons
        alone = entangled or self._allowance.covers(self._passes * len(candidates))
        groups = deque([[each] for each in candidates] if alone else [candidates])
        while groups and not self._gave_up:
            groups += filter(None, self._try(groups.popleft(), before))

    def _try(self, group: list[_Candidate], before: Outcomes) -> list[list[_Candidate]]:
        """Applies the first fix of each, and drills. Returns the groups that are still to be tried."""
        with ExitStack() as stack:
            applied = {each.owner: each for each in group if self._applies(each, stack)}
            after = self._drill_again() if applied else None
        failed = [each for each in group if each.owner not in applied]
        again: list[list[_Candidate]] = []
        moved = {owner for owner, each in applied.items() if each.fixes[0].spreads_over}
        if after and not (worse := after.worse_than(before, moved=moved)):
            failed += [each for each in applied.values() if not each.offer_where_it_helps(before, after)]
        elif after:
            # A workload that fares worse under its own fix is the likely cause. Otherwise, halve the group.
            suspects = [each for owner, each in applied.items() if owner in worse or len(applied) == 1]
            rest = [each for owner, each in applied.items() if owner not in worse and len(applied) > 1]
            again = [rest] if suspects else [rest[: len(rest) // 2], rest[len(rest) // 2 :]]
            failed += suspects
        return [*again, [each._replace(fixes=each.fixes[1:]) for each in failed if each.fixes[1:]]]

    def _applies(self, candidate: _Candidate, stack: ExitStack) -> bool:
        self._gave_up |= not self._allowance.spend_on_placing(len(candidate.exposure.workload.replicas))
        if self._gave_up:
            return False
        try:
            stack.enter_context(with_fix(candidate.exposure.workload, candidate.fixes[0], self._scope))
        except Exception:  # CannotPredict, or a filter plugin's error.
            return False
        return True

    def _drill_again(self) -> Outcomes | None:
        """None if the allowance is spent."""
        self._gave_up |= not self._allowance.spend(self._passes)
        return None if self._gave_up else self._again()

    def _candidate(self, exposure: Exposure) -> _Candidate | None:
        workload, snapshot = exposure.workload, self._scope.snapshot
        is_alone = len(exposure.worst.effect.peers.workloads) == 1
        stuck = {why for each in exposure.cases for why in each.effect.stuck}
        # A set that is one of several names its zone on purpose.
        parts = unsticking(
            workload, (it for it in stuck if is_alone or it.setting is not Setting.NODE_SELECTOR), snapshot
        )
        key = next(self._spread_keys(exposure), None) if is_alone else None
        spread = [fix] if key and (fix := spreading(workload, key, snapshot)) else []
        options = [parts + spread, parts, spread] if parts and spread else [parts + spread]
        fixes = [reduce(add, each) for each in options if each]
        return _Candidate(exposure, fixes) if fixes else None

    def _spread_keys(self, exposure: Exposure) -> Iterator[str]:
        """Those of the losses that hit it hard, the widest first."""
        snapshot = self._scope.snapshot
        if any(why.reason is StuckReason.VOLUME_PINNED for it in exposure.cases for why in it.effect.stuck):
            return  # No rule moves a volume.
        hard = (it.failure for it in exposure.cases if spread_may_help(it.effect, it.failure.key, snapshot))
        for failure in sorted(hard, key=lambda each: (each.key == names.HOSTNAME, -each.nodes)):
            domains = in_domains(snapshot.nodes, failure.key).domains(failure.key)
            if len(domains) > 1 and failure.key in self._keys:
                yield failure.key
