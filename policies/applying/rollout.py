"""The cluster as it would be once manifests have been applied, and their workloads have rolled out."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count, islice
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from podspread.policies import names
from podspread.policies.applying.daemons import roll_daemons
from podspread.policies.applying.manifests import Manifests
from podspread.policies.applying.placing import Luck, Placer, Risk
from podspread.policies.applying.pods import new_pods
from podspread.policies.applying.volumes import missing_claims
from podspread.policies.applying.wanted import Json, Wanted, has_pods_of, is_same_template, sole_revision
from podspread.policies.drains.allowance import allowance_of, first_status, has_spec
from podspread.policies.drills.checks import Concern
from podspread.policies.errors import CannotPredict, InputError
from podspread.policies.eviction.quotas import why_no_extra_pod, why_no_growth
from podspread.policies.model import (
    DEPLOYMENT,
    REPLICA_SET,
    STATEFUL_SET,
    Budget,
    Owner,
    OwnerRef,
    Pod,
    Selector,
)
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation.remedies.fix import merged
from podspread.policies.simulation.scheduling.placing import run_queue
from podspread.policies.workloads.budgets import budgets_of
from podspread.policies.workloads.declarations import accepted_risk
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.surges import pods_under
from podspread.policies.workloads.workload import owner_of

ROLLOUT = "rollout"
_REVISION = "applied"
_HANGS = "Its rollout hangs, as no old pod may go before a new one is Ready, and {}. Set maxUnavailable to 1."


class RolledOut(NamedTuple):
    concerns: list[Concern]  # Pods that fit nowhere, and rollouts that hang.
    new_claims: list[str]
    would_hang: list[str]  # Deployments that are not known to roll, and whose rollout would hang.


@contextmanager
def rolled_out(manifests: Manifests, scope: Scope, luck: Luck, risks: Sequence[Risk]) -> Iterator[RolledOut]:
    """Changes the snapshot within the block."""
    snapshot = scope.snapshot
    with ExitStack() as stack:
        old_pods = [pod for each in manifests.workloads for pod in pods_under(each.ref, snapshot)]
        stack.enter_context(snapshot.assuming(manifests.objects))
        rollouts = _Rollouts(scope, Placer(scope, luck, risks, stack), stack)
        concerns = rollouts.run(manifests.workloads)
        pods = [*old_pods, *(pod for each in manifests.workloads for pod in pods_under(each.ref, snapshot))]
        budgets = {each for pod in pods for each in budgets_of(pod, snapshot)}
        budgets |= {each for each in manifests.objects if isinstance(each, Budget)}
        stack.enter_context(snapshot.assuming([_recounted(each, snapshot) for each in budgets]))
        yield RolledOut(concerns, rollouts.placer.new_claims, rollouts.would_hang)


class _Rollouts:
    def __init__(self, scope: Scope, placer: Placer, stack: ExitStack) -> None:
        self._scope, self._snapshot, self.placer, self._stack = scope, scope.snapshot, placer, stack
        self._queue: list[tuple[object, Pod]] = []
        self._were_pending: Counter[OwnerRef] = Counter()
        self.would_hang: list[str] = []

    def run(self, workloads: list[Wanted]) -> list[Concern]:
        before = {name: _pods_in(name, self._snapshot) for name in {each.ref.namespace for each in workloads}}
        concerns = list(self._roll(workloads))
        for namespace, old in sorted(before.items()):
            concerns += self._over_quota(namespace, old, {each.ref for each in workloads})
        return concerns

    def _over_quota(self, namespace: str, old: list[Pod], applied: set[OwnerRef]) -> Iterator[Concern]:
        new = _pods_in(namespace, self._snapshot)
        try:
            refusal = why_no_growth(namespace, old, new, self._snapshot)
        except CannotPredict as error:
            refusal = str(error)
        if refusal:  # Any workload with a new pod may be the one that comes too late.
            known = set(map(id, old))
            for top in applied & {owner_of(pod, self._snapshot) for pod in new if id(pod) not in known}:
                yield self._concern(top, f"Some of its new pods may be refused: {refusal}.")

    def _roll(self, workloads: list[Wanted]) -> Iterator[Concern]:
        """Old pods go first, then daemons come, and then the other pods, the largest first."""
        for each in workloads:
            if isinstance(each.owner, Owner):
                yield from self._start(each, each.owner)
        for each in workloads:
            if not isinstance(each.owner, Owner):
                self._stack.enter_context(self._snapshot.assuming([each.owner]))
                self._set_program(each, each.ref, each.ref)
                if obstacles := list(roll_daemons(each, self.placer, self._snapshot)):
                    yield self._unplaced(each.ref, len(obstacles), obstacles[0])
        self._queue.sort(key=lambda it: [-it[1].spec.requests.get(name, 0) for name in ("cpu", "memory")])
        if self.placer.takes_turns:
            turns: defaultdict[OwnerRef | None, Iterator[int]] = defaultdict(count)
            self._queue.sort(key=lambda it: next(turns[it[1].controller]))
        left: dict[OwnerRef, list[Pod]] = {}
        for _, pod in run_queue(self._queue, lambda _, pod: self.placer.place(pod)):
            left.setdefault(owner_of(pod, self._snapshot), []).append(pod)
        for top, pods in left.items():
            obstacle = self.placer.obstacle(pods[0]) or ""
            for pod in pods:
                self._snapshot.put(replace(pod, node="", unschedulable=True, phase_pending=True))
            if len(pods) > self._were_pending[top]:
                yield self._unplaced(top, len(pods), obstacle)

    def _start(self, wanted: Wanted, owner: Owner) -> Iterator[Concern]:
        """Changes the owners, deletes the pods that go, and queues the new ones."""
        snapshot, top = self._snapshot, wanted.ref
        old = [pod for pod in pods_under(top, snapshot) if not pod.terminating]
        _require_revisions(owner, old, snapshot)
        current = sole_revision(top, snapshot)
        is_same = current and not wanted.restarts and is_same_template(current.template, wanted.template)
        unchanged = current if is_same else None
        has_begun = not wanted.restarts and has_pods_of(wanted, snapshot)
        if wanted.surges_first and (why := self._why_it_hangs(wanted, owner, old)):
            if unchanged or has_begun:
                self.would_hang.append(str(top))
            else:
                yield self._concern(top, _HANGS.format(why))
        # The extra pods of an earlier rollout excuse no pod of another template.
        before = snapshot.owner(top)
        extra = max(0, len(old) - before.replicas) if before and not has_begun else 0
        revision = _revision(wanted, owner, unchanged)
        made = new_pods(wanted, revision, old[0] if old else None, self._scope)
        retired = (replace(each, replicas=0, template=b"") for each in snapshot.owned_by(top))
        owners = [*retired, replace(owner, replicas=wanted.replicas), revision]
        self._stack.enter_context(snapshot.assuming(owners))
        self._set_program(wanted, revision.ref, current.ref if current else revision.ref)
        if top.kind == STATEFUL_SET:
            new = list(islice(made, wanted.replicas))
            staying = {pod.name for pod in new} & {pod.name for pod in old if unchanged}
            kept = self.placer.keep([pod for pod in old if pod.name in staying], wanted.replicas)
            new = [pod for pod in new if pod.name not in staying]
            claims = [it for pod in new for it in missing_claims(wanted.claim_templates, pod, snapshot)]
            self._stack.enter_context(snapshot.assuming(claims))
        else:
            kept = self.placer.keep(old, wanted.replicas) if unchanged else []
            new = list(islice(made, wanted.replicas - len(kept)))
        staying = {pod.name for pod in kept}
        gone = [pod for pod in old if pod.name not in staying]
        for pod in gone:
            snapshot.drop(pod)
        self._were_pending[top] = max(0, sum(not pod.node for pod in gone) - extra)
        self._queue += (((top, pod.volumes), pod) for pod in new)

    def _why_it_hangs(self, wanted: Wanted, owner: Owner, old: list[Pod]) -> str | None:
        """Why the first pod of a new revision lacks a place, or quota, that only an old pod could free."""
        if not old or wanted.replicas < sum(bool(pod.node) for pod in old):
            return None
        snapshot, revision = self._snapshot, _revision(wanted, owner, None)
        with snapshot.assuming([revision]):
            first = next(new_pods(wanted, revision, old[0], self._scope))
            if not (obstacle := self.placer.obstacle(first)):
                try:
                    return why_no_extra_pod(first, snapshot)
                except CannotPredict as error:
                    return str(error)
            for pod in old:
                snapshot.drop(pod)
            return None if self.placer.obstacle(first) else obstacle  # If so, it fits nowhere at all.

    def _unplaced(self, top: OwnerRef, number: int, obstacle: str) -> Concern:
        return self._concern(top, f"{number:,} of its pods would stay Pending: {obstacle}.")

    def _concern(self, top: OwnerRef, message: str) -> Concern:
        accepted = accepted_risk(top, pods_under(top, self._snapshot), self._snapshot)
        return Concern(ROLLOUT, str(top), message, accepted=bool(accepted))

    def _set_program(self, wanted: Wanted, controller: OwnerRef, before: OwnerRef) -> None:
        """A running workload keeps its digests, by which it is known as one of several zones' sets."""
        programs = self._snapshot.programs
        if (old := programs.get(controller)) is not None:
            self._stack.callback(programs.__setitem__, controller, old)
        else:
            self._stack.callback(programs.pop, controller, None)
        if program := wanted.program:
            known = programs.get(before, program)
            programs[controller] = replace(known, ports=program.ports, addresses=program.addresses)


def _pods_in(namespace: str, snapshot: Snapshot) -> list[Pod]:
    return list(snapshot.pods.matching(namespace, Selector()))


def _revision(wanted: Wanted, owner: Owner, unchanged: Owner | None) -> Owner:
    """The controller of the new pods."""
    if wanted.ref.kind != DEPLOYMENT:
        name = unchanged.revision if unchanged else _REVISION
        revisions = {"revision": name, "current_revision": unchanged.current_revision if unchanged else name}
        return replace(owner, replicas=wanted.replicas, template=wanted.template, **revisions)
    if unchanged:
        return replace(unchanged, replicas=wanted.replicas)
    hashed = {"metadata": {"labels": {names.TEMPLATE_HASH: _REVISION}}}
    return replace(
        owner,
        ref=OwnerRef(wanted.ref.namespace, REPLICA_SET, f"{wanted.ref.name}-{_REVISION}"),
        controller=wanted.ref,
        replicas=wanted.replicas,
        template=msgspec.json.encode(merged(msgspec.json.decode(wanted.template, type=Json), hashed)),
    )


def _require_revisions(owner: Owner, old: list[Pod], snapshot: Snapshot) -> None:
    """Without its ReplicaSets, a Deployment's pods would stay beside the new ones."""
    if owner.ref.kind == DEPLOYMENT and not old:
        for pod in snapshot.pods.matching(owner.ref.namespace, owner.selector):
            if (it := pod.controller) and it.kind == REPLICA_SET and not snapshot.owner(it):
                raise InputError(f"--apply cannot roll {owner.ref}, as the cluster's input lacks {it}")


def _recounted(budget: Budget, snapshot: Snapshot) -> Budget:
    """With the status that its controller would write."""
    if has_spec(budget):
        budget = budget if budget.observed and budget.computed else first_status(budget, snapshot)
        budget = replace(budget, desired=0, observed=True, computed=True)
    found = allowance_of(budget, snapshot.nodes.none(), snapshot)
    spare = 0 if found.broken else found.healthy - found.desired
    return replace(budget, desired=found.desired, allowed=max(0, spare), missing=max(0, -spare))
