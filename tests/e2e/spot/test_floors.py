"""Floors under the real controllers and scheduler, beside a stand-in autoscaler, with labels as on GKE."""

import pytest

from tests.e2e.spot import fleet as fleets
from tests.e2e.spot.apps import Floor
from tests.e2e.spot.fleet import CPUS, NAMESPACE, SPOT_NODES, Fleet

VALUES = fleets.VALUES


@pytest.fixture
def fleet(cluster, release):
    release.forget()
    with Fleet(cluster, release, "gke") as fleet:
        yield fleet
    assert fleet.our_dips() == []
    fleet.stage.check_health()


def test_replicas_return_to_spot_after_a_shortage_and_consolidation_leaves_the_floor(fleet):
    """This comes first, as a reconciler that has seen a reclaim sends nothing to spot for half an hour."""
    large = fleet.deploy("large", ["as1"], Floor(1), policy="room", cpu=CPUS)
    fleet.rest()
    [bought] = large.nodes()
    fleet.deploy("filler", SPOT_NODES, Floor(), cpu=CPUS)
    with fleet.autoscaler.shortage():
        web = fleet.deploy("web", ["ao"], Floor(1), policy="back", cpu=CPUS // 2)
        web.scale(4)
        fleet.rest()
    assert (fleet.on_demand(web), web.moves()) == (4, 0)

    fleet.add_spot_nodes("abc")
    fleet.rest()
    assert (fleet.on_demand(web), web.moves()) == (1, 3)

    moves = fleet.moves()
    fleet.autoscaler.consolidates = True
    fleet.rest()
    assert fleet.autoscaler.consolidated
    assert (large.nodes(), fleet.on_demand(web)) == ([bought], 1)
    # The replica that `web` has left on demand was never moved, so it has no pin to keep it there.
    assert fleet.moves() - moves <= len(fleet.autoscaler.disrupted) <= 1


def test_every_floor_is_met_again_after_each_change_and_then_outlasts_all_spot_nodes(fleet):
    fleet.deploy_every_kind_of_floor()
    apps = fleet.apps
    fleet.rest()
    assert {name: app.moves() for name, app in apps.items()} == {
        name: app.floor for name, app in apps.items()
    }

    fleet.autoscaler.reclaim("as1", "bs4", "cs6")
    fleet.rest()
    assert any(app.other_dips for app in apps.values())

    fleet.add_spot_nodes("abc")
    moves = fleet.moves()
    for app in apps.values():
        app.roll("2")
    for app in apps.values():
        fleet.cluster.wait_until_whole(app.workload)
    fleet.rest()
    assert fleet.moves() > moves

    for sizes in ({"share": 8, "annotated": 6, "two": 5}, {"share": 2, "annotated": 1, "two": 2}):
        for name, replicas in sizes.items():
            apps[name].scale(replicas)
        fleet.rest()

    fleet.deploy("no-floor", fleet.add_spot_nodes("abc"), Floor())
    fleet.rest()
    survivors = fleet.lose_all_spot()
    assert survivors.pop("no-floor") == (0, 0)
    for name, (foretold, serving) in survivors.items():
        assert foretold == serving >= apps[name].floor > 0, name


def test_evicting_first_meets_the_floor_too_and_its_dip_is_counted_as_ours(fleet):
    fleet.cluster.kubelet.delay(NAMESPACE, ready_after=1)
    web = fleet.deploy("web", ["as1", "bs4"], Floor(1), policy="evicting")
    fleet.rest()
    assert (web.moves(), len(web.our_dips), web.other_dips) == (1, 1, 0)
    web.our_dips.clear()
