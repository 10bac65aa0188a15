"""What the tests of the zones' balance share."""

from podspread.policies.planner import make_plan
from tests.policies.scenes import NOW, Scene, config

SPOT = {"karpenter.sh/capacity-type": "spot"}


def balancing(tolerance="10%", *, enabled=True, reconciler=None, top=None, **policy):
    settings = {"zoneBalance": {"enabled": enabled, "tolerance": tolerance}} | (reconciler or {})
    policy["rebalance"] = {"method": "auto"} | policy.get("rebalance", {})
    return config({"reconciler": settings} | (top or {}), **policy)


def pairs(count=9, scene=None, **template):
    """Each is even at 1/1/0, and together they leave zone c empty."""
    scene = scene or Scene("a1", "b1", "c1")
    for number in range(count):
        scene.deployment(f"w{number}", {"a1": 1, "b1": 1}, **template)
    return scene


def plan_of(scene, configuration=None, **options):
    plan = make_plan(scene.snapshot(), configuration or balancing(), now=NOW, **options).to_dict()
    assert "failed with" not in str(plan)
    return plan


def moves(plan):
    return [(each["name"], it["from"], it["to"]) for each in plan["workloads"] for it in each["moves"]]


def shares(plan, of):
    return {each["zone"]: round(each[of] * 100) for each in plan["zoneBalance"]["zones"]}
