"""The real reconciler on a fake cluster and a virtual clock. Nothing waits, and nothing is concurrent."""

import json
from collections import deque
from contextlib import contextmanager

from prometheus_client.parser import text_string_to_metric_families

from podspread.policies import Snapshot
from podspread.policies.model.decoding.decode import from_dict
from podspread.webhook.cluster.api import Api
from podspread.webhook.installation import Installation
from podspread.webhook.reconciler.cache import watched_kinds
from podspread.webhook.reconciler.controller import Controller
from podspread.webhook.reconciler.environment import Environment
from podspread.webhook.runtime import Runtime
from tests.policies.scenes import Scene, config
from tests.sandbox import objects
from tests.webhook.reconciler.fake_cluster import FakeCluster

MINUTE, HOUR = 60, 3600


class Crash(BaseException):
    """Raised by a fault, it kills the reconciler that made the request."""


def crash(request):
    raise Crash


class VirtualRuntime(Runtime):
    def __init__(self, cluster):
        self._cluster, self._jobs, self._workers = cluster, deque(), []

    def now(self):
        return self._cluster.now

    monotonic = now

    def cpu_time(self):
        return 0

    def sleep(self, seconds):
        self._cluster.now += seconds

    def spawn(self, name, job):
        self._jobs.append(job)

    def repeat(self, name, work):
        self._workers.append(work)
        return lambda: None

    def run_threads(self):
        while self._jobs:
            self._jobs.popleft()()
        for work in self._workers:
            while work() <= 0:
                pass


class Process:
    """One reconciler replica. It stands in for its own watches."""

    def __init__(self, world):
        cluster = world.cluster
        self.leading = self.current = True
        self.runtime, self._held = VirtualRuntime(cluster), None
        self.controller = Controller(
            Environment(Api(cluster), Installation(), cluster.config, self.runtime, lambda: self.leading),
            snapshot=Snapshot(filters=world.filters),
            wake=lambda: None,
            ask_webhook=lambda address, port, move: world.webhook_knows(move),
            ask_evictions=lambda address, port: cluster.recent_evictions.pods(),
        )
        self.controller.cache.watches = self
        self._kinds = {kind.name for kind in watched_kinds(self.controller.cache.snapshot, cluster.config)}
        for each in list(cluster.stored.values()):
            self.deliver(each, False)
        cluster.watchers.append(self.deliver)

    def deliver(self, obj, deleted):
        cache = self.controller.cache
        if self._held is not None:
            self._held.append((obj, deleted))
        elif (obj["kind"], obj["metadata"]["name"]) == ("ConfigMap", "podspread-state"):
            state = None if deleted else json.dumps(obj).encode()
            self.runtime.spawn("watch", lambda: self.controller.store.heard(state))
        elif obj["kind"] in self._kinds:
            (cache.drop if deleted else cache.put)(from_dict(obj))

    def stall_watches(self):
        self._held = self._held or []

    def resume_watches(self):
        held, self._held = self._held, None
        for each in held:
            self.deliver(*each)


class World:
    def __init__(self, scene, configuration=None, *, filters=()):
        self.cluster, self.filters = FakeCluster(scene, configuration or config()), filters
        self.webhook_knows = lambda move: move in self.cluster.ledger.moves
        self.process, self.crashes = Process(self), 0

    def restart(self, configuration=None):
        """The reconciler is killed, and a new one leads at once."""
        self.cluster.config = configuration or self.cluster.config
        self.cluster.watchers.remove(self.process.deliver)
        self.process = Process(self)

    def run(self, seconds, *, until=None):
        """Time passes in longer steps while nothing changes. With `until`, that must come true in time."""
        cluster, end, step = self.cluster, self.cluster.now + seconds, 0.25
        while cluster.now < end:
            version = cluster.version
            try:
                self.process.controller.turn()
                self.process.runtime.run_threads()
            except Crash:
                self.crashes += 1
                self.restart()
            if until and until():
                return
            cluster.tick()
            if until and until():
                return
            step = 0.25 if cluster.version != version else min(step * 1.5, max(5, seconds / 200))
            cluster.now = min(cluster.now + step, end)
        assert not until, f"it did not happen within {seconds} s"

    @contextmanager
    def once(self, when, effect, **options):
        """A fault that strikes the first such request, which must come."""
        with self.cluster.fault(lambda request: not fault.hits and when(request), effect, **options) as fault:
            yield fault
        assert fault.hits

    def samples(self, metric, /, **labels):
        families = text_string_to_metric_families(self.process.controller.metrics.render().decode())
        found = (it for family in families for it in family.samples if it.name == f"podspread_{metric}")
        return [sample for sample in found if labels.items() <= sample.labels.items()]

    def metric(self, metric, /, **labels):
        return sum(sample.value for sample in self.samples(metric, **labels))

    def reasons(self, workload="web", namespace="shop"):
        return {
            it.labels["reason"]
            for it in self.samples("workload_blocked", namespace=namespace, workload=workload)
        }

    def results(self):
        """How this process's moves have ended."""
        return {it.labels["result"]: it.value for it in self.samples("moves_total") if it.value}

    def evictions(self, namespace="shop"):
        return sum(pod["metadata"]["namespace"] == namespace for pod in self.cluster.evicted)

    def check_repaired(self, namespace="shop", *, evictions=1, within=10 * MINUTE):
        """It ends even over a1 and b1, by so many evictions, and never had two replicas down."""
        self.run(within)
        replicas = self.cluster.get("Deployment", "web", namespace)["spec"]["replicas"]
        assert self.cluster.by_node("web", namespace) == {"a1": replicas // 2, "b1": replicas // 2}
        assert (self.evictions(namespace), self.cluster.fewest_ready[namespace, "web"]) == (
            evictions,
            replicas - 1,
        )
        assert not self.cluster.ledger.moves
        assert not self.reasons("web", namespace)


def stacked(replicas=2, *namespaces, **template):
    """In each namespace, `shop` by default, a Deployment `web` on node a1, while b1 is empty."""
    scene = Scene("a1", "b1")
    for namespace in namespaces or ["shop"]:
        if namespace != "shop":
            scene.add(objects.namespace(namespace, policy="default"))
        scene.deployment("web", {"a1": replicas}, namespace, **template)
    return scene


def is_eviction(request):
    return request.path.endswith("/eviction") and not request.query.get("dryRun")


def is_dry_run(request):
    return request.path.endswith("/eviction") and bool(request.query.get("dryRun"))


def is_ledger_write(request):
    return request.method == "PUT" and "/configmaps/" in request.path


def reads_emergency_stop(request):
    return request.path == "/api/v1/namespaces/podspread"
