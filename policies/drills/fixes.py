"""Finds a fix for each finding that may have one, and keeps it if a second drill shows that it helps."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import partial, reduce
from operator import add
from typing import NamedTuple

from podspread.policies import names
from podspread.policies.drills.cluster import ClusterFinding, ClusterReason
from podspread.policies.drills.outcomes import Outcomes
from podspread.policies.drills.report import Failure, Impact
from podspread.policies.drills.risk import Exposure, exposures
from podspread.policies.model.nodes.domains import in_domains
from podspread.policies.simulation.remedies.allowance import Allowance
from podspread.policies.simulation.remedies.fix import Fix
from podspread.policies.simulation.remedies.patched import with_fix
from podspread.policies.simulation.remedies.patches import spreading, unsticking
from podspread.policies.simulation.remedies.webhooks import exempting, with_exemption
from podspread.policies.simulation.stuck import Setting
from podspread.policies.workloads.scope import Scope

_UNTRIED = "some fixes were not tried, to save time; choose a namespace or a workload to see its fixes"


class _Candidate(NamedTuple):
    exposure: Exposure
    fixes: list[Fix]  # The first is tried first.


class FixFinder:
    """`again` drills every workload as the snapshot then stands, and also loses each domain of these keys."""

    def __init__(
        self, scope: Scope, again: Callable[[list[str]], list[Failure]], allowance: Allowance
    ) -> None:
        self._scope, self._again, self._allowance = scope, again, allowance
        self._keys: list[str] = []
        self._before: Outcomes | None = None
        self._gave_up = False

    def offer(self, failures: list[Failure], *, are_complete: bool) -> list[str]:
        """Writes the fixes into the failures, and returns warnings.

        `are_complete`: they are those of every workload, for each zone and each node.
        """
        nodes = self._scope.snapshot.nodes
        keys = (names.ZONE, names.HOSTNAME, *(each.key for each in failures))
        self._keys = [key for key in dict.fromkeys(keys) if key == names.HOSTNAME or nodes.labelled(key)]
        if not self._allowance.covers(self._passes):
            found = (it for each in failures for it in each.effects)
            return [_UNTRIED] * any(each.advice for each in found)
        self._before = Outcomes(failures) if are_complete else None
        self._offer_to_webhooks(failures)
        self._offer_to_workloads(failures)
        return [_UNTRIED] * self._gave_up

    @property
    def _passes(self) -> int:
        return 1 + len(self._keys)

    def _offer_to_webhooks(self, failures: list[Failure]) -> None:
        locked: dict[str, list[tuple[Failure, int, ClusterFinding]]] = {}
        for failure in failures:
            for at, finding in enumerate(failure.cluster):
                if finding.locked_by:
                    locked.setdefault(finding.name, []).append((failure, at, finding))
        for cases in locked.values():
            refusals = [each for *_, finding in cases for each in finding.locked_by]
            if not (fix := exempting(refusals)):
                continue
            tried = self._try([partial(with_exemption, refusals, fix, self._scope.snapshot)])
            if tried and not tried[1].is_worse_than(tried[0], moved=()):
                for failure, at, finding in cases:
                    if not tried[1].stops_the_cluster(failure, finding):
                        failure.cluster[at] = finding._replace(fix=fix)

    def _offer_to_workloads(self, failures: list[Failure]) -> None:
        candidates = list(filter(None, map(self._candidate, exposures(failures))))
        # One fix could seem to help only because another brings a webhook back, or frees room.
        entangled = any(
            each.lacking or any(it.reason is ClusterReason.WEBHOOK_DOWN for it in each.cluster)
            for each in failures
        )
        alone = entangled or self._allowance.covers(self._passes * (len(candidates) + 1))
        groups = deque([[each] for each in candidates] if alone else [candidates] * bool(candidates))
        while groups and not self._gave_up:
            group = groups.popleft()
            if (failed := self._try_together(group)) is None:
                half = len(group) // 2
                groups += [group[:half], group[half:]]
            else:
                groups += ([each._replace(fixes=each.fixes[1:])] for each in failed if each.fixes[1:])

    def _try_together(self, group: list[_Candidate]) -> list[_Candidate] | None:
        """Returns those whose fix does not help, or None if it is not known which of them does harm."""
        fixes = {each.exposure.workload: each.fixes[0] for each in group}
        tried = self._try([partial(with_fix, *each, self._scope) for each in fixes.items()])
        moved = {workload.owner for workload, fix in fixes.items() if fix.spreads_over}
        if not tried or tried[1].is_worse_than(tried[0], moved=moved):
            return group if len(group) == 1 else None
        failed = []
        for each in group:
            (before, after), fix, owner = tried, each.fixes[0], each.exposure.workload.owner
            cases = each.exposure.cases
            helped = [
                it for it in cases if after.helps(owner, it.failure, before, spread_over=fix.spreads_over)
            ]
            for case in helped:
                case.effect.fix = fix
            failed += [] if helped else [each]
        return failed

    def _try(
        self, changes: list[Callable[[], AbstractContextManager[None]]]
    ) -> tuple[Outcomes, Outcomes] | None:
        """Before and after. None if the changes cannot be simulated, or the allowance is spent."""
        if not self._allowance.spend(self._passes * (1 if self._before else 2)):
            self._gave_up = True
            return None
        self._before = self._before or Outcomes(self._again(self._keys))
        with ExitStack() as stack:
            try:
                for change in changes:
                    stack.enter_context(change())
            except Exception:  # CannotPredict, or a filter plugin's error.
                return None
            return self._before, Outcomes(self._again(self._keys))

    def _candidate(self, exposure: Exposure) -> _Candidate | None:
        workload, snapshot = exposure.workload, self._scope.snapshot
        is_alone = len(exposure.worst.effect.peers.desired) == 1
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
        hard = (it.failure for it in exposure.cases if it.effect.impact is not Impact.DEGRADED)
        for failure in sorted(hard, key=lambda each: (each.key == names.HOSTNAME, -each.nodes)):
            if len(in_domains(self._scope.snapshot.nodes, failure.key).domains(failure.key)) > 1:
                yield failure.key
