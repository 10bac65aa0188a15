import json
import re

import pytest

from podspread.policies import names
from tests.policies.scenes import Scene
from tests.sandbox import objects
from tests.sandbox.objects import HOSTNAME, ZONE
from tests.webhook.cli.output.clusters import SPELLED_OUT, flowing, host, hostile, listed, printed, realistic


@pytest.fixture
def option(tmp_path):
    def written(name, **settings):
        (path := tmp_path / "settings.json").write_text(json.dumps(settings))
        return f"--{name}={path}"

    return written


def test_a_realistic_cluster_fits_in_90_lines_and_every_workload_has_one():
    table = printed("plan", realistic())
    plan = json.loads(printed("plan", realistic(), "-o", "json"))

    assert len(table.splitlines()) < 90
    shown = [name for group in listed(table).values() for name in group]
    assert sorted(shown) == sorted(each["name"] for each in plan["workloads"])
    for workload in plan["workloads"]:
        said = [*workload["warnings"], *(words for it in workload["blocked"] for words in it.values())]
        assert all(words in flowing(table) for words in said)


def test_zones_come_first_and_then_the_worst_workloads():
    table = printed("plan", realistic())

    assert "At risk: 5 all on one node, 2 all in one zone, 7 with a lone replica." in table
    assert re.search(r"eu-west-1b 71 → \d+ 7 → 3 6 .* kube-system/coredns", flowing(table))
    groups = listed(table)
    assert list(groups) == [
        "Every replica on one node",
        "Every replica in one zone",
        "Skewed",
        "Lone replicas, down with their node",
        "Spread as evenly as their policies ask",
    ]
    assert groups["Every replica on one node"][:3] == ["coredns", "invoices", "recommender"]
    assert "shop/basket 2/4/0 → 2/2/2 1 2 surges" in flowing(table)


@pytest.mark.parametrize("arguments", [(), ("--all",)])
@pytest.mark.parametrize("columns", [60, 80, 120])
def test_it_fits_the_terminal_and_breaks_no_word(columns, arguments):
    table = printed("plan", realistic(), *arguments, columns=columns)

    assert max(map(len, table.splitlines())) <= columns
    assert sorted(table.split()) == sorted(printed("plan", realistic(), *arguments, columns=500).split())


@pytest.mark.parametrize(
    ("nodes", "placed", "template", "heading"),
    [
        ("a1 b1", {"a1": 1}, {}, "Lone replicas, down with their node"),
        ("a1", {"a1": 2}, {}, "Every replica on one node"),
        ("a1 b1", {"a1": 1, "": 1}, {}, "Every replica on one node"),
        ("a1 a2 b1", {"a1": 1, "a2": 1}, {"nodeSelector": {ZONE: "a"}}, "Every replica in one zone"),
        ("a1 b1", {"": 2}, {}, "No replica has a node"),
        ("a1 b1", {"a1": 1, "b1": 1, "": 1}, {}, "Not skewed, but in need of attention"),
        ("a1 a2", {"a1": 1, "a2": 1}, {}, "Spread as their policies ask, but in the cluster's only zone"),
        ("a1 b1", {"a1": 1, "b1": 1}, {}, "Spread as evenly as their policies ask"),
    ],
)
def test_a_workload_that_is_not_skewed_is_still_called_what_it_is(nodes, placed, template, heading):
    scene = Scene(*nodes.split())
    scene.deployment("web", placed, **template)

    assert listed(printed("plan", scene)) == {heading: ["web"]}
    assert heading in printed("plan", scene, "web")


def test_one_zone_is_named_although_the_policy_spreads_over_nodes_only(option):
    scene = Scene("a1", "a2", "b1")
    scene.deployment("web", {"a1": 1, "a2": 1})
    by_node = option("config", policies={"default": {"spread": {"host": {"topologyKey": HOSTNAME}}}})

    assert listed(printed("plan", scene, by_node)) == {"Every replica in one zone": ["web"]}


def test_replicas_on_a_virtual_node_do_not_share_a_machine():
    scene = Scene("a1", "b1")
    scene.node("aci", labels={"type": "virtual-kubelet"})
    scene.deployment("web", {"aci": 2})

    table = printed("plan", scene)

    assert "on one node" not in table
    assert "shop/web 0/0/2 1" in flowing(table)


def test_both_revisions_of_a_rollout_count():
    scene = Scene("a1", "b1")
    scene.revision(scene.deployment("web", {"a1": 1}), "h2", {"b1": 1})

    assert "shop/web 1/1 1" in flowing(printed("plan", scene))


def test_a_cluster_without_zones_gets_no_zone_column_and_one_with_many_gets_the_fullest():
    none, many = Scene(), Scene(*(f"{letter}1" for letter in "abcdefg"))
    for name in ("a1", "b1"):
        none.node(name, zone=None)
    for scene in (none, many):
        scene.deployment("web", {"a1": 2})

    assert "Workload Node Plan Every replica on one node shop/web 2 → 1" in flowing(printed("plan", none))
    assert "shop/web 2 of 2 → 1 of 2 2 → 1 1 surge" in flowing(printed("plan", many))


def test_a_named_workload_is_shown_alone_and_in_full():
    scene = Scene("a1", "b1")
    scene.budget("other", "other", allowed=1)
    scene.deployment("web", {"a1": 2})
    scene.deployment("other", {"b1": 2})

    lines = printed("plan", scene, "shop/web").splitlines()

    assert lines[lines.index("") + 1 :] == [  # After the notes on what the file lacks.
        "shop/web  Deployment, 2 replicas, policy default",
        "  Every replica on one node",
        "  Domain                 Now   Planned",
        "  zone a                 ██ 2  █ 1",
        "  zone b                 0     █ 1",
        "  losing one zone takes  100%  50%",
        "  node a1                ██ 2  █ 1",
        "  node b1                0     █ 1",
        "  losing one node takes  100%  50%",
        "  surge web-h1-0 from a1 to b1",
    ]
    assert [it["name"] for it in json.loads(printed("plan", scene, "web", "-ojson"))["workloads"]] == ["web"]
    assert "no workload with a policy is called 'wbe'" in printed("plan", scene, "wbe", exits=2)


def test_all_shows_every_move():
    table = flowing(printed("plan", realistic(), "--all"))
    plan = json.loads(printed("plan", realistic(), "-o", "json"))

    moves = [move for workload in plan["workloads"] for move in workload["moves"]]
    assert len(moves) > 15
    assert all("{method} {pod} from {from} to {to}".format_map(move) in table for move in moves)
    assert host("c1") in table


def test_a_surge_and_a_node_that_is_yet_to_come_are_named(option):
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 2})
    scene.pod("filler", "b1", cpu="16")
    surge = option("values", policies={"default": {"rebalance": {"method": "surge", "requestRoom": True}}})

    assert "shop/web 2/0 → 1/1 2 → 1 1 surge, 1 new node" in flowing(printed("plan", scene, surge))
    assert "surge web-h1-0 from a1 to a node in zone b, which is yet to come" in printed(
        "plan", scene, surge, "web"
    )


def test_it_shows_what_would_follow_a_pause_being_lifted():
    scene = Scene("a1", "b1")
    scene.find("Namespace", "shop")["metadata"]["annotations"] = {names.PAUSED: "true"}
    scene.deployment("web", {"a1": 2})
    scene.deployment("db", {"a1": 2})
    scene.budget("db", "db", allowed=0)

    table = flowing(printed("plan", scene))

    assert "No move would be made. Lifting the pause would allow 1 move." in table
    assert "shop/db 2/0 2 Paused, DisruptionBudget shop/web 2/0 → 1/1 2 → 1 1 surge, Paused" in table
    assert "if resumed, surge web-h1-0 from a1 to b1" in printed("plan", scene, "web")


def test_what_holds_up_every_move_is_said_once(option):
    table = printed("plan", realistic(), option("values", mode="observe"))

    assert "Every move waits: NotEnforced." in table
    assert (table.count("NotEnforced"), table.count("Set mode: enforce")) == (2, 1)


def test_long_lists_are_cut_and_say_so():
    scene = Scene("a1", "b1")
    for number in range(100):
        scene.deployment(f"web-{number}", {"a1": 2}, cpu="0")
        scene.budget(f"web-{number}", f"web-{number}", allowed=0)

    table = printed("plan", scene)

    assert len(table.splitlines()) < 60
    assert ("and 70 more" in table, "and 97 more" in table) == (True, True)


def test_a_name_as_long_as_the_line_does_not_squeeze_the_others():
    scene = Scene("a1", "b1")
    scene.add(objects.namespace("n" * 30, policy="default"))
    scene.deployment("w" * 45, {"a1": 2}, "n" * 30)
    scene.deployment("web", {"a1": 2})

    lines = printed("plan", scene).splitlines()

    assert f" {'n' * 30}/{'w' * 45}" in lines
    assert "shop/web 2/0 → 1/1 2 → 1 1 surge" in map(flowing, lines)


@pytest.mark.parametrize("arguments", [(), ("--all",)])
def test_text_from_the_cluster_stays_text(arguments):
    table = printed("plan", hostile(), *arguments, columns=500)

    assert all(line.isprintable() for line in table.split("\n"))
    assert f"{SPELLED_OUT}/pinned{SPELLED_OUT}" in table


def test_a_declared_zone_that_has_no_node_is_shown_with_the_replica_that_would_go_there(option):
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 2, "b1": 1})
    spread, rebalance = {"zone": {"domains": ["a", "b", "c"]}}, {"method": "surge", "requestRoom": True}
    values = option("values", policies={"default": {"spread": spread, "rebalance": rebalance}})

    table = flowing(printed("plan", scene, values))

    assert "shop/web 2/1/0 → 1/1/1" in table
    assert " c 0 → 1 " in table
