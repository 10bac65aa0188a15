"""How `plan` shows and checks the balance of the whole cluster's zones."""

import json

import pytest

from podspread.policies import names
from tests.policies.balancing import pairs
from tests.policies.scenes import Scene
from tests.webhook.cli.running import podspread


@pytest.fixture
def plan(tmp_path):
    def run(scene, *arguments, enabled=True, exits=0):
        (values := tmp_path / "values.yaml").write_text(
            json.dumps({"reconciler": {"zoneBalance": {"enabled": enabled}}})
        )
        source = "--cluster", "-", "--values", values
        done = podspread("plan", *source, *arguments, stdin=json.dumps(scene.objects), exits=exits)
        return " ".join(done.stdout.split())

    return run


def test_the_table_has_each_zones_shares_whether_the_balance_is_enabled_or_not(plan):
    assert "c 0 → 5 0 0 0% → 28% 33% Zone balance: the moves bring each zone within 10 points" in plan(
        pairs()
    )
    assert "c 0 0 0 0% 33% Workload" in plan(pairs(), enabled=False)


def test_a_workloads_details_say_what_its_move_is_for(plan):
    assert "surge w0-h1-0 from a1 to c1, for the zones' balance" in plan(pairs(), "w0")


def test_the_table_says_once_why_the_balance_cannot_be_reached(plan):
    assert plan(pairs(annotations={names.DO_NOT_EVICT: "true"})).count("Protected") == 1


def test_the_table_says_so_if_no_node_counts(plan):
    scene = Scene()
    for name in ("a1", "b1"):
        scene.node(name, taints=[{"key": "team", "effect": "NoSchedule"}])
    assert "Zone balance does nothing" in plan(pairs(scene=scene))


@pytest.mark.parametrize(
    ("arguments", "enabled", "exits"),
    [((), True, 1), ((), False, 0), (("-n", "shop"), True, 0), (("w0",), True, 0)],
)
def test_only_a_check_of_the_whole_cluster_fails_on_the_balance(plan, arguments, enabled, exits):
    assert "shop/w0" in plan(pairs(), "--check", *arguments, enabled=enabled, exits=exits)
