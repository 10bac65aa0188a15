"""What the tests of faults share: one set of values, workloads that need moving, and ways to look at them."""

import json
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime

from tests.sandbox import objects
from tests.sandbox.waiting import wait_for

OUTAGE_HOLD = 12
VALUES = {
    "reconciler": {"replicas": 2, "settle": "0s", "outageHold": f"{OUTAGE_HOLD}s"},
    "policies": {
        "default": {"rebalance": {"method": "evict"}},
        "dns": {"rebalance": {"method": "evict"}},
        "hasty": {
            "spread": {"zone": {"topologyKey": objects.ZONE}},
            "rebalance": {"method": "evict", "moveTimeout": "3s"},
        },
    },
}
PAUSED = "podspread.dev/paused"


class Skewed:
    """A Deployment in a namespace that has yet to opt in. By default one move to zone b evens it."""

    def __init__(self, cluster, release, namespace, placement=None, *, name="web", body=None, **template):
        self._cluster, self._release, self.namespace, self.name = cluster, release, namespace, name
        self._made = datetime.now(UTC)
        if not cluster.api.get("Namespace", namespace):
            cluster.add_namespace(namespace)
        placement = placement or {"a1": 2}
        self.workload = cluster.place(body or objects.deployment(name, namespace, **template), placement)
        self.replicas, self.availability = sum(placement.values()), cluster.record_availability(self.workload)

    def opt_in(self, policy="default"):
        self._cluster.opt_in(self.namespace, policy)
        return self

    def pods(self):
        return self._cluster.pods(self.workload)

    def evictions(self):
        return [it for it in self._cluster.evictions(self.namespace) if it.name.startswith(f"{self.name}-")]

    def reasons(self):
        labels = {"namespace": self.namespace, "workload": self.name}
        return {it.labels["reason"] for it in self._release.samples("podspread_workload_blocked", **labels)}

    def endings(self):
        fields = {"event": "move ended", "namespace": self.namespace, "workload": self.name}
        records = self._release.records("reconciler", **fields)
        return [it["result"] for it in records if datetime.fromisoformat(it["time"]) > self._made]

    def wait_until_blocked(self, reason):
        wait_for(lambda: reason in self.reasons(), f"{self.namespace}/{self.name} to be {reason}")

    def check_repaired(self, *, evictions=1):
        """It ends even, by no more evictions than that takes, and never had two replicas down."""
        even = {"a": self.replicas // 2, "b": self.replicas // 2}
        wait_for(lambda: self._cluster.by_zone(self.workload) == even, f"{self.namespace} to be even")
        wait_for(lambda: not self.move(), f"the last move in {self.namespace} to end")
        assert (len(self.evictions()), self.availability.minimum) == (evictions, self.replicas - 1)
        assert "BackingOff" not in self.reasons()

    def move(self):
        """Its record in the ledger, if it has one."""
        moves = read_state(self._cluster, self._release).get("moves", {}).values()
        mine = (it for it in moves if it["workload"]["namespace"] == self.namespace)
        return next((it for it in mine if it["workload"]["name"] == self.name), None)


def read_state(cluster, release) -> dict:
    found = cluster.api.get("ConfigMap", f"{release.name}-state", release.namespace) or {}
    return json.loads(found.get("data", {}).get("state.json", "{}"))


def write_state(cluster, release, text: str) -> None:
    cluster.api.patch("ConfigMap", f"{release.name}-state", {"data": {"state.json": text}}, release.namespace)


def pause(cluster, namespace: str, paused=True) -> None:
    annotations = {PAUSED: "true" if paused else None}
    cluster.api.patch("Namespace", namespace, {"metadata": {"annotations": annotations}})


def crash(cluster, release) -> None:
    """Kill every reconciler, and spare the next one the wait for the Lease to run out."""
    pods = release.pods("reconciler")
    for pod in pods:
        pod.freeze()
    cluster.api.patch("Lease", release.name, {"spec": {"holderIdentity": ""}}, release.namespace)
    for pod in pods:
        pod.kill()


class Injected:
    """One fault, in the proxies of several pods."""

    def __init__(self, faults):
        self._faults = faults

    @property
    def hits(self):
        return [call for fault in self._faults for call in fault.hits]

    def wait_until_hit(self, times=1):
        wait_for(lambda: len(self.hits) >= times, f"the fault to be hit {times} time(s)")
        return self.hits[0]


@contextmanager
def on_each(pods, fault):
    """`fault` takes a pod's proxy, and returns one of its faults."""
    with ExitStack() as stack:
        yield Injected([stack.enter_context(fault(pod.proxy)) for pod in pods])


def stalling(release, when):
    return on_each(release.pods("reconciler"), lambda proxy: proxy.stalling(when))


def answering(release, status, when=lambda call: True):
    return on_each(release.pods("reconciler"), lambda proxy: proxy.answering(status, when))


def inspect_calls(release):
    """Do this before stalling an open watch: the first use of a proxy's faults ends the pod's watches."""
    for pod in release.pods("reconciler"):
        pod.proxy.inspect()
        for resource in ("pods", "nodes", "namespaces", "poddisruptionbudgets"):
            wait_for(lambda pod=pod, resource=resource: any(map(watch_of(resource), pod.proxy.calls)))


def watch_of(resource):
    return lambda call: call.is_watch and f"/{resource}?" in call.path


def eviction_in(namespace, *, rehearsal=False):
    """`rehearsal` chooses the dry runs, or with None both kinds."""
    return lambda call: (
        f"/namespaces/{namespace}/" in call.path
        and "/eviction" in call.path
        and rehearsal in (None, "dryRun" in call.path)
    )


def victim_of(call) -> str:
    return json.loads(call.body)["metadata"]["name"]
