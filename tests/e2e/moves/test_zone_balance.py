"""The balance is the whole cluster's, so this has the cluster to itself."""

from collections import Counter

from tests.e2e.moves.scenes import Stage
from tests.sandbox.waiting import wait_for

VALUES = {"reconciler": {"replicas": 1, "zoneBalance": {"enabled": True}}, "webhook": {"drainSeconds": 0}}


def test_nine_even_pairs_fill_the_empty_zone_while_every_replica_serves(cluster, release):
    stage = Stage(cluster, release)
    scene = stage.scene()
    scene.add_nodes("c1")
    pairs = [
        scene.place(scene.deployment(f"web{number}", terminationGracePeriodSeconds=0), {"a1": 1, "b1": 1})
        for number in range(9)
    ]
    records = [cluster.record_availability(each) for each in pairs]

    scene.start()

    wait_for(lambda: len(scene.events("MoveSucceeded")) == 5 and not stage.ledger()["moves"], "five moves")
    assert sorted(sum((Counter(scene.by_zone(each)) for each in pairs), Counter()).values()) == [5, 6, 7]
    assert all(len(scene.by_zone(each)) == 2 for each in pairs)
    assert ({each.minimum for each in records}, len(scene.evictions())) == ({2}, 5)
    assert any(
        "zone balance: c 0% to 6% of pods, 33% of room" in it["message"] for it in scene.events("Moving")
    )
    wait_for(lambda: [round(it.value * 18) for it in stage.samples(zone="c", of="pods")] == [5])
    assert not any(each["moves"] for each in stage.plan().values())
    stage.check_health()
