"""The leader's drills, on a virtual clock."""

import gc
import json
import threading

import pytest
from click.testing import CliRunner

from podspread.policies import kinds
from podspread.policies.findings import find_risks
from podspread.webhook.cli import main
from podspread.webhook.reconciler.drills import driller, exported
from tests import builders as make
from tests.policies.drains.asking import guard
from tests.policies.drills.drilling import running, service, three_zones
from tests.policies.drills.gates import add_webhook
from tests.policies.scenes import Scene, config, reference
from tests.sandbox import objects
from tests.webhook.reconciler.drilling import DrillingWorld, exported_risks, risks_in
from tests.webhook.reconciler.world import MINUTE, stacked

SPREAD = {"a1": 1, "b1": 1, "c1": 1}


def drilling(**settings):
    return config({"mode": "observe", "reconciler": {"drill": settings}})


@pytest.fixture
def world():
    world = DrillingWorld(stacked(), drilling())
    world.run(2)
    return world


def eventful():
    """Each finding needs something that moves do not read."""
    scene = three_zones()
    scene.add(objects.namespace("kube-system"))
    scene.deployment("coredns", {"a1": 1, "a2": 1}, "kube-system", labels={"k8s-app": "kube-dns"})
    add_webhook(scene, "gate", {"c1": 2})
    scene.deployment("web", SPREAD, containers=running(CACHE="redis://cache:80"))
    scene.deployment("cache", {"b1": 1})
    service(scene, "cache", app="cache")
    etcd = {"app.kubernetes.io/name": "etcd"}
    scene.stateful_set("etcd", {"a1": 2, "b1": 1}, labels=etcd, containers=running(ports=[2379, 2380]))
    for zone in "ab":
        scene.deployment(f"api-{zone}", {f"{zone}1": 2}, labels={"tier": "api"}, containers=running("api:1"))
    service(scene, "api", tier="api")
    for name in ("a3", "b3"):
        scene.node(name, labels={"karpenter.sh/capacity-type": "spot"})
    scene.deployment("cheap", {"a3": 1, "b3": 1})
    accepting = {"podspread.dev/accept-risk": "a demo"}
    proxy = scene.add(
        make.with_metadata(make.named("apps/v1", "DaemonSet", "proxy", "shop"), annotations=accepting)
    )
    scene.pod("proxy", "b2")["metadata"]["ownerReferences"] = reference(proxy)
    service(scene, "proxy", app="proxy")
    return scene


@pytest.mark.parametrize("mode", ["observe", "mutate", "enforce"])
def test_the_series_are_what_drill_says_of_a_file_of_the_same_cluster(mode, tmp_path):
    world = DrillingWorld(eventful(), config({"mode": mode}))
    (tmp_path / "cluster.json").write_text(
        json.dumps({"items": list(world.cluster.stored.values()), "kind": "List"})
    )
    printed = CliRunner().invoke(main, ["drill", "--cluster", str(tmp_path / "cluster.json"), "-o", "json"])
    failures = json.loads(printed.stdout)["failures"]

    world.process.runtime.run_threads()

    found = exported_risks(world.process.controller.metrics.render().decode())
    assert found == risks_in(failures)
    assert found >= {
        ("zone", "DnsDown"),
        ("node", "WebhookDown"),
        ("shop", "etcd", "zone", "quorum"),
        ("shop", "web", "zone", "stuck"),
        ("shop", "proxy", "node", "down"),
        ("shop", "cheap", "spot", "down"),
    }
    assert ("shop", "api-a", "zone", "down") not in found
    needed = {(it["name"], it["needs"]) for each in failures for it in each["affected"]}
    assert (
        {(it.workload.name, it.service) for it in world.published[0].needs}
        == needed
        == {("web", "shop/cache")}
    )
    assert world.metric("workload_risk_accepted", workload="proxy") == 1


def test_a_change_shows_at_the_next_interval_and_not_before(world):
    first = world.metric("drill_timestamp_seconds")
    assert world.metric("workload_at_risk", workload="web", risk="down") == 2
    assert {it.labels["loss"]: it.value for it in world.samples("drill_losses")} == {
        "zone": 2,
        "node": 2,
        "spot": 0,
    }

    pod = world.cluster.all("Pod", "shop")[0]
    world.cluster.patch(pod, {"spec": {"nodeName": "b1"}})
    world.run(4 * MINUTE)
    assert world.metric("drill_timestamp_seconds") == first

    world.run(1.5 * MINUTE)
    assert world.metric("drill_timestamp_seconds") >= first + 5 * MINUTE
    assert not world.samples("workload_at_risk", workload="web")


def test_drills_write_nothing(world):
    world.run(MINUTE)
    before = len(world.cluster.requests)

    world.run(11 * MINUTE)

    assert len(world.published) == 3
    assert [each for each in world.cluster.requests[before:] if each.method != "GET"] == []


@pytest.mark.parametrize("which", ["process", "drill_watch"])
def test_no_drill_starts_while_a_watch_is_behind(which):
    world = DrillingWorld(stacked(), drilling())
    getattr(world, which).current = False

    world.run(10 * MINUTE)
    assert [it.value for it in world.samples("drill_timestamp_seconds")] == [0]
    assert not world.samples("drill_losses")

    getattr(world, which).current = True
    world.run(10, until=lambda: world.metric("workload_at_risk"))


def test_a_kind_that_only_drills_read_holds_no_move_up():
    world = DrillingWorld(stacked())
    world.drill_watch.current = False

    world.check_repaired()


def test_a_failed_drill_keeps_the_last_result_with_its_time_and_is_tried_again(world, monkeypatch):
    first = world.metric("drill_timestamp_seconds")
    with monkeypatch.context() as patch:
        patch.setattr(driller, "find_risks", lambda *_, **__: 1 / 0)
        world.run(6 * MINUTE)

    assert (world.metric("drill_timestamp_seconds"), world.metric("workload_at_risk")) == (first, 2)
    assert world.metric("reconcile_errors_total") >= 2
    assert len(world.published) == 1
    world.run(40, until=lambda: world.metric("drill_timestamp_seconds") > first)


def test_full_collections_are_put_off_during_a_drill_and_no_longer_even_if_it_fails(monkeypatch):
    usual, during = gc.get_threshold(), []
    monkeypatch.setattr(driller, "find_risks", lambda *_, **__: during.append(gc.get_threshold()) or 1 / 0)

    DrillingWorld(stacked(), drilling()).run(2)

    assert during == [(*usual[:2], usual[2] * 100)]
    assert gc.get_threshold() == usual


def test_moves_go_on_while_every_drill_fails(monkeypatch):
    monkeypatch.setattr(driller, "find_risks", lambda *_, **__: 1 / 0)
    world = DrillingWorld(stacked())

    world.check_repaired()

    assert world.metric("drill_timestamp_seconds") == 0


def test_while_a_drill_hangs_turns_go_on_and_the_series_still_go_with_the_lease(world, monkeypatch):
    began, released = threading.Event(), threading.Event()

    def hanging(*arguments, **options):
        began.set()
        released.wait()
        return find_risks(*arguments, **options)

    monkeypatch.setattr(driller, "find_risks", hanging)
    world.cluster.now += 5 * MINUTE
    (thread := threading.Thread(target=world.process.runtime.run_threads, daemon=True)).start()
    assert began.wait(30)

    assert world.process.controller.turn()
    assert world.samples("workload_at_risk")
    world.process.leading = False
    assert not world.samples("workload_at_risk")
    released.set()
    thread.join()


def test_a_drill_waits_while_a_turn_has_the_cache(monkeypatch):
    order, inside = [], threading.Event()

    def turn():
        with world.process.controller.cache.locked():
            inside.set()
            drilled.wait(0.2)
            order.append("turn")

    def beside_a_turn(*arguments, **options):
        threading.Thread(target=turn).start()
        inside.wait()
        findings = find_risks(*arguments, **options)
        order.append("drill")
        drilled.set()
        return findings

    monkeypatch.setattr(driller, "find_risks", beside_a_turn)
    world, drilled = DrillingWorld(stacked(), drilling()), threading.Event()
    world.process.runtime.run_threads()

    assert order == ["turn", "drill"]


def test_the_series_go_with_the_lease_and_a_new_term_starts_with_a_drill(world):
    world.process.leading = False
    assert not world.samples("workload_at_risk") + world.samples("drill_timestamp_seconds")

    world.run(10)
    world.process.leading = True
    assert (world.metric("drill_timestamp_seconds"), world.metric("workload_at_risk")) == (0, 0)
    world.run(2, until=lambda: world.metric("workload_at_risk"))


def test_a_drill_ends_when_the_lease_is_lost_and_publishes_nothing(monkeypatch):
    def losing(*arguments, **options):
        world.process.leading = False
        return find_risks(*arguments, **options)

    monkeypatch.setattr(driller, "find_risks", losing)
    world = DrillingWorld(stacked(), drilling())
    world.run(2)

    assert (world.process.leading, world.published, world.metric("reconcile_errors_total")) == (False, [], 0)


def test_costly_drills_are_held_to_their_share_whatever_the_interval():
    world = DrillingWorld(stacked(), drilling(interval="1s"))
    world.process.runtime.cpu_time = iter(range(0, 10_000, 4)).__next__  # Each drill takes 4 s.

    for _ in range(1000):
        world.process.runtime.run_threads()
        world.cluster.now += 1

    assert len(world.published) == 10


def test_a_drill_sees_the_cluster_stand_still(monkeypatch):
    def changing(*arguments, **options):
        for pod in world.cluster.all("Pod"):
            world.cluster.remove(pod)
        return find_risks(*arguments, **options)

    monkeypatch.setattr(driller, "find_risks", changing)
    world = DrillingWorld(stacked(), drilling())
    world.process.runtime.run_threads()

    assert not world.process.controller.cache.snapshot.stored(kinds.POD)
    assert world.metric("workload_at_risk") == 2


def test_a_pod_of_a_new_revision_is_read_anew_and_old_programs_are_forgotten():
    scene = three_zones()
    scene.stateful_set("app", {"a1": 1}, labels={"controller-revision-hash": "1"})
    scene.deployment("cache", {"b1": 1})
    service(scene, "cache", app="cache")
    world = DrillingWorld(scene, drilling())
    world.run(2)

    pod = world.cluster.get("Pod", "app-0", "shop")
    new = {
        "metadata": {"labels": {"controller-revision-hash": "2"}},
        "spec": {"containers": running(CACHE_HOST="cache")},
    }
    world.cluster.patch(pod, new)
    world.run(31 * MINUTE)

    assert [bool(world.published[at].needs) for at in (0, 1, -1)] == [False, True, True]
    assert len(world.source.programs._by_template) == len(world.cluster.all("Pod"))


def test_an_accepted_risk_is_exported_once_and_a_lone_replica_is_marked():
    scene = stacked()
    scene.add(objects.namespace("other"))
    scene.deployment("lone", {"a1": 1}, "other")
    for name in ("web", "lone"):
        scene.find("Deployment", name)["metadata"]["annotations"] = {"podspread.dev/accept-risk": "a demo"}
    world = DrillingWorld(scene, drilling())
    world.run(2)

    assert [it.labels["workload"] for it in world.samples("workload_risk_accepted")] == ["web", "lone"]
    assert [it.labels["workload"] for it in world.samples("workload_single_replica")] == ["lone"]


def test_the_bound_keeps_what_would_fire_an_alert(monkeypatch):
    monkeypatch.setattr(exported, "MOST_SERIES", 3)
    scene = three_zones()
    scene.deployment("a-lone", {"a1": 1})
    scene.deployment("b-guarded", SPREAD)
    guard(scene, "b-guarded", maxUnavailable=0)
    scene.deployment("c-stacked", {"a1": 1, "a2": 1})
    world = DrillingWorld(scene, drilling(lose=["zone"]))
    world.run(2)

    assert [(it.labels["workload"], it.labels["risk"]) for it in world.samples("workload_at_risk")] == [
        ("c-stacked", "down"),
        ("b-guarded", "budget"),
    ]
    assert world.metric("workload_blocks_drain", workload="b-guarded", reason="DisruptionBudget") == 1
    assert (world.metric("drill_omitted_series"), world.samples("workload_single_replica")) == (1, [])


def test_a_webhook_that_comes_back_is_no_risk_to_the_cluster():
    scene = three_zones()
    add_webhook(scene, "gate", {"c1": 2}, objectSelector={"matchLabels": {"inject": "yes"}})
    world = DrillingWorld(scene, drilling())
    world.run(2)

    assert world.published[0].cluster
    assert not world.samples("cluster_at_risk")


def test_a_cluster_without_nodes_counts_as_not_drilled():
    scene = stacked()
    scene.objects = [each for each in scene.objects if each["kind"] != "Node"]
    world = DrillingWorld(scene, drilling())
    world.process.runtime.run_threads()

    assert [each.value for each in world.samples("drill_losses")] == [0, 0, 0]


def test_a_lack_of_room_and_what_is_not_drilled_are_exported_and_a_warning_is_logged_once(capsys):
    scene = Scene(*SPREAD)
    scene.add(objects.namespace("shop"))
    scene.deployment("web", SPREAD, cpu="9")
    scene.deployment("huge", {"": 2}, cpu="64")
    world = DrillingWorld(scene, drilling())
    world.run(11 * MINUTE)

    assert world.metric("cluster_lacks_room", loss="zone", autoscaler="false") == 1
    assert world.metric("workload_not_drilled", workload="huge", reason="NoPod") == 1
    assert capsys.readouterr().err.count("has a node: Deployment shop/huge") == 1
