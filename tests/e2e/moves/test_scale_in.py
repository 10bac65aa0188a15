"""Deletion costs under a real ReplicaSet."""

from podspread.policies.names import DELETION_COST
from tests.e2e.moves.scenes import annotations_of
from tests.sandbox import objects
from tests.sandbox.waiting import wait_for

# Left to itself, a ReplicaSet empties the fullest nodes first, and so all of zone c.
UNEVEN_ZONES = {"a1": 2, "a2": 2, "a3": 1, "a4": 1, "b1": 3, "b2": 3, "c1": 6}


def costs(scene, workload):
    return {
        pod["metadata"]["name"]: annotations_of(pod).get(DELETION_COST)
        for pod in scene.cluster.pods(workload)
    }


def patched(scene):
    return [it.name for it in scene.writes() if it.resource == "pods" and it.status == 200]


def with_costs(scene, counts):
    web = scene.place(scene.deployment(), counts)
    scene.start("with-costs")
    wait_for(lambda: all(costs(scene, web).values()))
    return web


def scale_in(scene, workload, replicas):
    """Once the controllers have counted a newer pod, they have seen the costs too."""
    options = {"labels": {objects.POLICY: "none"}, "schedulerName": "none"}
    newer = scene.cluster.create(scene.deployment(f"before-{replicas}", **options) | {"kind": "ReplicaSet"})
    wait_for(lambda: scene.cluster.refresh(newer)["status"]["replicas"])
    scene.delete(newer)
    scene.cluster.wait_until_whole(scene.cluster.scale(workload, replicas))


def test_eighteen_replicas_scale_in_to_two_a_zone_with_no_eviction_and_one_write_a_pod(scene):
    web = with_costs(scene, UNEVEN_ZONES)
    wait_for(lambda: sorted(patched(scene)) == sorted(costs(scene, web)))

    scale_in(scene, web, 6)

    scene.outlast_settling()
    scene.ends(web, {"a": 2, "b": 2, "c": 2}, "WouldWorsen", evictions=0)  # Zone c's one node holds two.


def test_without_costs_the_same_scale_in_empties_a_zone(scene):
    web = scene.place(scene.deployment(), UNEVEN_ZONES)
    scene.cluster.wait_until_whole(scene.cluster.scale(web, 6))
    assert "c" not in scene.by_zone(web)


def test_a_floor_that_only_an_annotation_sets_outlasts_a_scale_in(scene):
    """Left to itself, the ReplicaSet would empty the fullest node, which is the one on demand."""
    scene.add_nodes("a1")
    scene.add_nodes("b1", "b2", "c1", labels={"karpenter.sh/capacity-type": "spot"})
    web = scene.place(scene.deployment(), {"a1": 3, "b1": 1, "b2": 1, "c1": 1})
    scene.cluster.annotate(web, {"podspread.dev/min-on-demand": "2"})
    scene.start("mutating")
    wait_for(lambda: all(costs(scene, web).values()))

    scale_in(scene, web, 4)

    assert scene.by_zone(web) == {"a": 2, "b": 1, "c": 1}
    scale_in(scene, web, 2)
    assert scene.by_zone(web) == {"a": 2}


def test_a_new_replica_is_the_only_pod_that_is_written_to(scene):
    web = with_costs(scene, {"a1": 2, "b1": 2})
    before = costs(scene, web)

    scene.cluster.wait_until_whole(scene.cluster.scale(web, 5))

    after = wait_for(lambda: all((found := costs(scene, web)).values()) and found)
    assert before.items() < after.items()
    wait_for(lambda: sorted(patched(scene)) == sorted(after))


def test_a_cost_that_someone_else_sets_stays_and_ours_are_taken_back_when_no_longer_asked_for(scene):
    web = with_costs(scene, {"a1": 2, "b1": 2})
    theirs = min(scene.cluster.pods(web), key=lambda pod: int(annotations_of(pod)[DELETION_COST]))
    scene.cluster.annotate(theirs, {DELETION_COST: "7"})

    scale_in(scene, web, 3)
    scene.start("default")

    wait_for(lambda: sorted(filter(None, costs(scene, web).values())) == ["7"])
    assert costs(scene, web)[theirs["metadata"]["name"]] == "7"


def test_a_refused_write_is_made_once_it_is_allowed(scene):
    web = scene.place(scene.deployment(), {"a1": 1, "b1": 1})

    with scene.refusing_updates(scene.cluster.pods(web)[0]):
        scene.start("with-costs")
        wait_for(lambda: len({it.name for it in scene.writes() if it.status == 422}) == 2)

    wait_for(lambda: all(costs(scene, web).values()))
