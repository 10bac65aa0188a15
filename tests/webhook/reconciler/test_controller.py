"""When the reconciler looks at a workload again, what it reports, and how it takes its own errors."""

import threading
from types import SimpleNamespace

import pytest

from podspread.policies import Filter, names
from podspread.webhook.cluster.api import Api
from podspread.webhook.cluster.watch import Watches
from podspread.webhook.installation import Installation
from podspread.webhook.reconciler.main import Reconciler
from tests.builders import mounts
from tests.policies.scenes import Scene, config, ready
from tests.sandbox.objects import HOSTNAME
from tests.webhook.reconciler.fake_api import FakeApi, status
from tests.webhook.reconciler.world import MINUTE, World, stacked


def test_it_is_ready_only_after_every_kind_has_been_listed():
    assert not Reconciler(Api(FakeApi(0)), Installation(), config(), dry_run=True).ready()
    watches = [SimpleNamespace(synced=threading.Event()) for _ in range(2)]

    readiness = []
    for watch in watches:
        watch.synced.set()
        readiness.append(Watches(*watches).synced)

    assert readiness == [False, True]


@pytest.mark.parametrize("waiting", ["one", "two"])
def test_each_of_an_owners_workloads_is_woken_when_its_wait_is_over(waiting):
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 4})
    for pod, shard in zip(scene.pods("web"), ["one", "one", "two", "two"], strict=True):
        pod["metadata"]["labels"]["shard"] = shard
        if shard == waiting:
            pod["status"]["conditions"] = ready(since=0)
        else:
            pod["metadata"]["annotations"] = {names.DO_NOT_EVICT: "true"}
    world = World(scene, config(siblingLabels=["shard"]))

    world.run(30)
    assert (world.evictions(), world.reasons()) == (0, {"NotSettled", "Protected"})

    world.run(MINUTE, until=world.evictions)


def with_claims(scene):
    scene.stateful_set("web", {"a1": 2}, volumes=mounts("data"))


def with_revisions(second):
    return lambda scene: scene.revision(scene.deployment("web", {"a1": 3}), "h2", second)


@pytest.mark.parametrize(
    ("build", "expected"),
    [(with_claims, True), (with_revisions({"b1": 1}), False), (with_revisions({"a1": 1}), True)],
)
def test_plan_and_the_metric_agree_on_what_is_stacked(build, expected):
    build(scene := Scene("a1", "b1"))
    world = World(scene)

    world.run(1)

    assert (scene.plan()["web"]["stacked"], bool(world.metric("workload_stacked"))) == (expected, expected)


def test_replicas_that_are_stacked_across_revisions_all_count_in_the_skew_that_the_alert_reads():
    scene = Scene("a1", "b1")
    scene.revision(scene.deployment("web", {"a1": 1}), "h2", {"a1": 1})
    world = World(scene)

    world.run(1)

    assert world.metric("workload_stacked", topology_key=HOSTNAME) == 1
    assert world.metric("workload_skew", topology_key=HOSTNAME) == 2


def test_the_metric_that_silences_alerts_follows_the_annotation():
    world = World(stacked())
    world.run(1)
    assert not world.samples("workload_risk_accepted")

    for reason, expected in (("a demo", 1), (None, 0)):
        patch = {"metadata": {"annotations": {"podspread.dev/accept-risk": reason}}}
        world.cluster.patch(world.cluster.get("Deployment", "web", "shop"), patch)
        world.run(10)
        assert len(world.samples("workload_risk_accepted")) == expected


def test_turns_that_keep_failing_are_counted():
    world = World(stacked())

    with world.cluster.fault(lambda request: "/configmaps/" in request.path, status(500)) as fault:
        world.run(10)

    assert world.metric("reconcile_errors_total") == len(fault.hits) > 1
    world.check_repaired()


@pytest.mark.parametrize("hook", ["narrow", "placed"])
def test_a_plugin_that_raises_on_one_pending_pod_is_counted_and_stops_no_other_move(hook, capsys):
    def fail(self, pod, nodes=None):
        return 1 / 0 if pod.name == "odd" else nodes

    scene = stacked()
    scene.pod("odd", "")
    world = World(
        scene, filters=[type("Faulty", (Filter,), {"narrow": lambda self, pod, nodes: nodes, hook: fail})]
    )

    world.cluster.save(world.cluster.get("Pod", "odd", "shop") | scene.pods("odd")[0])
    world.run(1, until=world.evictions)

    assert world.metric("reconcile_errors_total") == 1
    assert "ZeroDivisionError" in capsys.readouterr().err


def test_a_replica_that_leads_again_reports_a_lasting_block_again():
    world = World(stacked(), config(mode="observe"))
    world.run(10)
    reported = len(world.cluster.events("WouldMove"))

    for leading in (False, True):
        world.process.leading = leading
        world.run(10)

    assert (reported, len(world.cluster.events("WouldMove"))) == (2, 4)


def test_a_plugin_that_keeps_failing_keeps_being_counted_in_a_quiet_cluster():
    world = World(stacked(), filters=[type("Faulty", (Filter,), {"narrow": lambda self, pod, nodes: 1 / 0})])

    world.run(10 * MINUTE)

    assert world.metric("reconcile_errors_total") >= 9
