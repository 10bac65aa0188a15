import json
import shlex

import pytest

from tests.policies.drills.gates import add_webhook
from tests.policies.scenes import Scene, ready
from tests.webhook.cli.output.clusters import (
    SPELLED_OUT,
    flowing,
    host,
    hostile,
    listed,
    mostly_spot,
    printed,
    realistic,
)


def crowded(**template):
    """Zone b has room for one of zone a's three replicas."""
    scene = Scene("a1")
    scene.node("b1", cpu="4")
    scene.deployment("web", {"a1": 3, "b1": 1}, cpu="1", **template)
    scene.pod("filler", "b1", cpu="2")
    return scene


def names_at_risk(scene):
    failures = json.loads(printed("drill", scene, "-o", "json"))["failures"]
    outcomes = (it for each in failures for it in each["workloads"])
    return {it["name"] for it in outcomes if it["impact"] != "Degraded" or it["stuck"]}


def test_a_realistic_cluster_fits_in_70_lines_and_every_workload_at_risk_has_one():
    table = printed("drill", realistic())

    assert len(table.splitlines()) < 70
    *at_risk, recovering = listed(table).values()
    assert sorted(name for group in at_risk for name in group) == sorted(names_at_risk(realistic()))
    assert (recovering, " 17 workloads, which recover" in table.splitlines()) == ([], True)


def test_with_most_nodes_spot_it_still_fits_and_names_every_workload_at_risk():
    table = printed("drill", mostly_spot())

    assert len(table.splitlines()) < 70
    assert names_at_risk(mostly_spot()) <= {name for group in listed(table).values() for name in group}
    assert "all spot nodes 9 15 7 1 6 3" in flowing(table)
    assert "Down, with every Ready replica on spot nodes: set and meet spot.minOnDemand" in table


def test_no_spread_is_advised_against_the_loss_of_the_spot_nodes():
    for arguments in ([], ["--all"]):
        table = printed("drill", mostly_spot(), "--lose", "spot", *arguments)
        assert "spread" not in table.lower().replace("podspread", "")


def test_a_workload_gets_the_advice_for_a_zone_beside_that_for_spot():
    table = flowing(printed("drill", mostly_spot(), "gateway/envoy-gateway"))

    assert "would spread them" in table
    assert 'Annotate it with podspread.dev/min-on-demand: "1"' in table


def test_cluster_dns_comes_first_then_each_zone_and_then_the_worst_workloads():
    table = printed("drill", realistic())

    assert table.splitlines()[:2] == [
        f"Losing node {host('b1')} takes cluster DNS down.",
        "34 workloads, at worst: 7 down, 1 below a PDB, 7 with a lone replica, 4 stuck.",
    ]
    assert "Stuck zone eu-west-1b 6 7 6 1 19 4 zone eu-west-1a" in flowing(table)
    groups = listed(table)
    assert list(groups) == [
        "Cluster DNS: down, with every Ready replica on one node",
        "Down, with every Ready replica on one node",
        "Down, with every Ready replica in one zone",
        "Below a PodDisruptionBudget",
        "Degraded, and not recovering",
        "Lone replicas, down with their node",
        "Degraded until rescheduled",
    ]
    assert groups["Down, with every Ready replica on one node"][0] == "recommender"  # It stays down.
    assert "shop/postgres eu-west-1b 3→1→1 VolumePinned" in flowing(table)
    assert "No replacement pod lacks cpu or memory." in table


@pytest.mark.parametrize("arguments", [(), ("--all",)])
@pytest.mark.parametrize("columns", [60, 80, 120])
def test_it_fits_the_terminal_and_breaks_no_word(columns, arguments):
    table = printed("drill", realistic(), *arguments, columns=columns)

    assert max(len(line) for line in table.splitlines() if "kubectl patch" not in line) <= columns
    assert sorted(table.split()) == sorted(printed("drill", realistic(), *arguments, columns=500).split())


def test_it_says_what_is_lacking_and_what_to_do():
    table = flowing(printed("drill", crowded(), "--lose", "zone=a"))

    assert "Lacking room zone a: the pods of shop/web that fit nowhere request 2 cpu" in table
    assert "shop/web zone a 4→1→2 NoRoom" in table
    assert "request 2 cpu Add 1 node like b1 in zone b." in table
    assert "Keep spare nodes" in table
    assert "No replacement pod lacks" not in table


def test_it_says_whom_preemption_may_hurt():
    table = flowing(printed("drill", crowded(priority=100), "--lose", "zone=a"))

    assert "Preemption zone a: shop/web may preempt pods of shop/filler" in table


def test_a_workload_that_is_stuck_only_in_a_milder_loss_says_which():
    scene = Scene("b1")
    scene.node("a1", cpu="2")
    scene.deployment("web", {"a1": 2, "b1": 1}, cpu="1")

    table = flowing(printed("drill", scene))

    assert "shop/web zone a 3→1→3 (NoRoom)" in table
    assert "NoRoom: without zone b, the other nodes need 1 more cpu" in table


def test_a_workload_with_no_ready_replica_is_not_said_to_be_on_one_node():
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 1, "b1": 1})
    for pod in scene.pods("web"):
        pod["status"]["conditions"] = ready(False)

    assert listed(printed("drill", scene)) == {"Down already, with no Ready replica": ["web"]}


def test_a_named_workload_shows_each_of_its_losses_under_its_whole_name():
    table = printed("drill", realistic(), "shop/postgres")

    assert "takes cluster DNS down" in table.splitlines()[0]
    assert "\nshop/postgres  StatefulSet, 3 replicas\n" in table
    assert all(f"node {host(each)} " in flowing(table) for each in ("a1", "b2", "b3"))
    assert "zone eu-west-1b Degraded 3→1→1 2 VolumePinned" in flowing(table)


def test_nodes_that_are_lost_together_are_named_together():
    table = printed("drill", realistic(), "--lose", "zone=eu-west-1a", "--lose", "zone=eu-west-1b")

    assert "Losing zone eu-west-1a and zone eu-west-1b takes cluster DNS down." in table
    assert "storefront" in listed(table)["Down, with every Ready replica on the lost nodes"]


def test_after_the_plan_it_says_so():
    table = printed("drill", realistic(), "--after-plan")

    assert table.startswith("After the plan's moves:\n34 workloads, at worst: 3 down")


@pytest.mark.parametrize("arguments", [(), ("--all",)])
def test_text_from_the_cluster_stays_text(arguments):
    table = printed("drill", hostile(), *arguments, columns=500)

    assert all(line.isprintable() for line in table.split("\n"))
    assert f"{SPELLED_OUT}/pinned{SPELLED_OUT}" in table


def test_the_room_that_is_lacking_is_that_of_the_chosen_workloads_alone():
    scene = crowded()
    scene.deployment("huge", {"a1": 1}, cpu="3")

    assert "of shop/huge that fit nowhere request 3 cpu" in flowing(printed("drill", scene, "huge"))
    assert "Lacking room" not in printed("drill", scene, "filler", "--lose", "zone=a")


def test_nodes_that_are_lost_together_keep_their_row_beside_the_worst_single_node():
    table = printed("drill", crowded(), "--lose", "node=a1", "--lose", "node=b1", "--lose", "node")

    assert "Stuck node a1 and node b1 2 1 1 0 0 2 worst of 2 nodes 1 " in flowing(table)


def test_of_the_workloads_that_recover_those_that_may_not_come_first():
    scene = Scene("a1", "b1")
    for number in range(12):
        scene.deployment(f"sure-{number}", {"a1": 1, "b1": 1}, cpu="1m")
    lands_on_lost_nodes = [{"operator": "Exists", "effect": "NoSchedule"}]
    scene.deployment("unsure", {"a1": 1, "b1": 1}, cpu="1m", tolerations=lands_on_lost_nodes)

    assert listed(printed("drill", scene))["Degraded until rescheduled"][0] == "unsure"


def test_the_narrowest_table_breaks_no_title():
    table = printed("drill", crowded(), columns=40)

    assert max(map(len, table.splitlines())) <= 40
    assert {"Nodes", "Below", "Degraded"} <= set(table.split())


def test_a_named_workload_shows_its_advice_and_its_fix_as_one_command():
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 2})
    [web] = json.loads(printed("drill", scene, "-o", "json"))["failures"][0]["workloads"]

    table = printed("drill", scene, "web")

    *command, patch = shlex.split(next(line for line in table.splitlines() if "kubectl patch" in line))
    assert (" ".join(command), json.loads(patch)) == ("kubectl patch deployment web -n shop -p", web["fix"])
    assert web["advice"] in flowing(table)
    assert "kubectl patch" not in printed("drill", scene)


def test_every_webhook_that_goes_down_is_named_before_any_workload():
    scene = Scene("a1", "b1")
    for number in range(6):
        add_webhook(scene, f"gate{number}", {"a1": 1})

    top = printed("drill", scene).partition("by losing")[0]

    assert all(f"gate{number}.example.com, without node a1" in top for number in range(6))


def test_it_names_the_nodes_to_add_for_pods_that_request_nothing():
    scene = Scene("a1")
    scene.node("b1", pods=1)
    scene.deployment("web", {"a1": 1, "b1": 1}, cpu="0")

    assert "Add 1 node like b1 in zone b." in flowing(printed("drill", scene, "--lose", "zone=a"))
