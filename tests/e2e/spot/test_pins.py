"""A floor's pin never leaves a pod Pending, and takes nothing from the author's own node affinity."""

from contextlib import ExitStack

from tests.e2e.faults.scenes import crash
from tests.e2e.moves import surging
from tests.e2e.moves.scenes import Stage
from tests.e2e.spot.pins import SPOT, OnSpot, StrictlySpread, before_the_replacement
from tests.sandbox import objects
from tests.sandbox.waiting import wait_for

VALUES = surging.VALUES


def test_a_floor_is_met_under_a_required_spread_with_a_pin_wherever_that_fits(cluster, release):
    """A pinned pod's constraint counts only the replicas off spot, so two such cannot start in one zone."""
    stage = Stage(cluster, release)
    roomy = [StrictlySpread(stage.scene(), by_author=it) for it in (True, False)]
    tight = [StrictlySpread(stage.scene(), by_author=it, full=("bo1", "bo2")) for it in (True, False)]
    roomy[0].scene.outlast_settling()  # By then the scheduler and the reconciler have seen every node.

    for web in (*roomy, *tight):
        web.scene.start(web.policy)

    for web in roomy:
        web.check_floor([("a", True), ("b", True)])
    for web in tight:
        web.check_floor([("a", False), ("a", True)])
    stage.check_health()


def test_after_a_crash_no_pinned_pod_waits_for_a_full_node_not_even_one_of_a_scale_up(cluster, release):
    stage = Stage(cluster, release)
    lone, scaled = webs = OnSpot(stage.scene()), OnSpot(stage.scene())
    leader = release.leader()

    with ExitStack() as leaderless:
        with before_the_replacement(cluster, *webs):
            leaderless.enter_context(leader.frozen())  # So the moves go on pinning new pods.
            for web in webs:
                web.scene.fill("ao", 16)
            cluster.scale(scaled.workload, 2)
        wait_for(lambda: (lone.pinned_out(), scaled.pinned_out()) == (1, 2))
        crash(cluster, release)

    for web, replicas in ((lone, 1), (scaled, 2)):
        web.check_whole()
        assert web.scene.by_node(web.workload) == {"as": replicas}
        assert web.before.keys() <= web.identities().keys()
    stage.check_health()


def test_a_pin_narrows_each_of_the_authors_terms_and_goes_with_its_node(cluster, release):
    scene = Stage(cluster, release).scene()
    terms = [
        {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [scene.node("as")]}]},
        {"matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]},
    ]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    scene.add_nodes("bs", labels=SPOT | {"disk": "ssd"})
    scene.add_nodes("bo", labels={"disk": "ssd"})
    web = OnSpot(scene, affinity={"nodeAffinity": required})
    leader = release.leader()

    with ExitStack() as leaderless:
        with before_the_replacement(cluster, web):
            leaderless.enter_context(leader.frozen())  # Or it would roll back at once.
            filler = scene.fill("bo", 16)
        # `as` and `bs` each meet a term but are spot, and `ao` is on demand but meets neither.
        wait_for(lambda: web.pinned_out() == 1)
        scene.delete(filler)
        [pinned] = web.pinned()
        assert scene.landing(pinned) == "bo"
        wait_for(lambda: objects.is_ready(cluster.refresh(pinned)))
        crash(cluster, release)  # Thawed, it might act on the old news that the pod has no node.
    web.check_whole()
    assert scene.by_node(web.workload) == {"bo": 1}

    cluster.api.delete("Node", scene.node("bo"))
    scene.delete(pinned)  # As the garbage collector for pods would, a minute later.

    [successor] = wait_for(lambda: [it for it in web.pods() if objects.is_ready(it)])
    assert objects.required_node_terms(successor) == terms
    assert scene.landing(successor) in ("as", "bs")
