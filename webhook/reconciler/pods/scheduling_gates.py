"""Lifts our two scheduling gates."""

import math
from collections.abc import Sequence
from typing import Any

from podspread.policies import names
from podspread.policies.model import Pod, Requirement
from podspread.policies.model.annotations.applied import applied_to, narrowed
from podspread.policies.model.decoding.wire import REQUIRED
from podspread.policies.planner.upkeep.affinity_gates import Resolution, resolutions
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.webhook.cluster.errors import ApiError, ClusterError
from podspread.webhook.cluster.pods.patching import FreshPod, patch_pod
from podspread.webhook.cluster.release.ledger_store import LedgerStore
from podspread.webhook.logs import log
from podspread.webhook.reconciler.environment import Environment
from podspread.webhook.reconciler.pods.patch_queue import PatchQueue

_PER_SECOND = 100
_TIMEOUT = 3.0


class SteeringGates:
    """Any replica lifts these, leader or not, straight from its watch."""

    def __init__(self, env: Environment, store: LedgerStore) -> None:
        self._env, self._store = env._replace(api=env.api.within(_TIMEOUT)), store
        self._queue = PatchQueue(self._env, "steering gate", per_second=_PER_SECOND, longest_pause=2)

    def consider(self, pod: Pod) -> None:
        if names.STEERING_GATE in pod.gates and not pod.terminating:
            self._queue.submit(pod, self._lift)

    def _lift(self, fresh: FreshPod) -> None:
        if names.STEERING_GATE not in fresh.pod.gates:
            return
        if (nominee := self._nominee(fresh.pod)) and nominee != fresh.pod.nominated:
            try:
                patch = {"status": {"nominatedNodeName": nominee}}
                fresh = patch_pod(self._env.api, fresh, patch, subresource="status")
            except ClusterError as error:
                if isinstance(error, ApiError) and error.status == 409:
                    raise
                log("pod not nominated", level="warning", pod=fresh.pod.name, error=str(error))
        patch_pod(self._env.api, fresh, {"spec": _without_gate(fresh.pod, names.STEERING_GATE)})

    def _nominee(self, pod: Pod) -> str:
        """A nomination holds room against others' pods, so the ledger must back what the annotation says."""
        steered = applied_to(pod).steered
        move = self._store.move(steered.move) if steered else None
        return move.target if move and move.controller == pod.controller else ""


class AffinityGates:
    """Only the leader lifts these, so that a group has one first pod."""

    def __init__(self, env: Environment) -> None:
        self._env = env
        self.queue = PatchQueue(env, "affinity gate", per_second=_PER_SECOND, longest_pause=10)
        # By uid. Each review decides anew, so a patch that is tried again follows partners that have moved.
        self._releasing: dict[str, Sequence[Requirement]] = {}

    def review(self, snapshot: Snapshot) -> list[Resolution]:
        """Releases the pods that may go, and returns the others."""
        found = list(resolutions(snapshot, self._releasing))
        free = [each for each in found if not each.unmet]
        self._releasing = {each.pod.uid: each.requirements for each in free}
        for each in free:
            self.queue.submit(each.pod, self._release)
        return [each for each in found if each.unmet]

    def _release(self, fresh: FreshPod) -> None:
        pod = fresh.pod
        requirements = self._releasing.get(pod.uid)
        if requirements is None or names.AFFINITY_GATE not in pod.gates or not self._env.leading():
            return
        spec = _without_gate(pod, names.AFFINITY_GATE)
        if requirements:
            spec["affinity"] = {
                "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": narrowed(pod.spec.node_terms, requirements)}}
            }
        patch_pod(self._env.api, fresh, {"spec": spec})
        log("pod released", namespace=pod.namespace, pod=pod.name, to=[str(r)[:200] for r in requirements])


def gated_since(snapshot: Snapshot) -> dict[str, float]:
    """By namespace, when the oldest pod behind one of our gates was made."""
    oldest: dict[str, float] = {}
    for pod in snapshot.pods.pending():
        if not pod.terminating and (names.AFFINITY_GATE in pod.gates or names.STEERING_GATE in pod.gates):
            oldest[pod.namespace] = min(pod.created, oldest.get(pod.namespace, math.inf))
    return oldest


def _without_gate(pod: Pod, gate: str) -> dict[str, Any]:
    return {"schedulingGates": [{"name": name} for name in pod.gates if name != gate]}
