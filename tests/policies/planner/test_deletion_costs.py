"""The costs as pure logic: seeded random placements, against every other way of scaling in."""

from collections import Counter
from itertools import combinations
from random import Random

import pytest

from podspread.policies.config.pods_or_share import parse_min_on_demand
from podspread.policies.eviction.context import Context
from podspread.policies.names import DELETION_COST, OWN_DELETION_COST
from podspread.policies.planner.upkeep.deletion_costs import cost_annotations, cost_below, cost_changes
from podspread.policies.skew.groups import groups_of
from podspread.policies.skew.layout import layout_of
from tests.policies.scenes import NOW, TIGHT, Scene, config

MANAGED = {"rebalance": {"manageDeletionCost": True}}
RACK = "example.com/rack"


def write_costs(scene, configuration=None) -> set[str]:
    """Does what the reconciler would, and names the pods that it wrote to."""
    context = Context(snapshot=scene.snapshot(), config=configuration or config(**MANAGED), now=NOW)
    written = set()
    for workload in groups_of(context.snapshot.pods.controllers(), context):
        for pod, cost in cost_changes(workload, layout_of(workload, context.snapshot), context):
            metadata = scene.find("Pod", pod.name)["metadata"]
            patched = metadata["annotations"] | cost_annotations(pod, cost)
            metadata["annotations"] = {key: value for key, value in patched.items() if value is not None}
            written.add(pod.name)
    return written


def random_scene(random, *, most):
    nodes = [
        f"{zone}{number}" for zone in "abcd"[: random.randint(1, 4)] for number in range(random.randint(1, 4))
    ]
    scene = Scene()
    for name in nodes:
        scene.node(name, labels={RACK: random.choice("xyz")})
    scene.deployment("web", Counter(random.choices(nodes, k=random.randint(2, most))))
    return scene


def cost(pod):
    return int(pod["metadata"]["annotations"].get(DELETION_COST, 0))


def node(pod):
    return pod["spec"]["nodeName"]


def survivors(pods, size, random):
    """A ReplicaSet deletes the cheapest, and among equals any."""
    return sorted(random.sample(pods, len(pods)), key=cost, reverse=True)[:size]


def crowding(pods):
    """The pairs that share a zone, then those that share a node."""
    counts = Counter(node(pod)[0] for pod in pods), Counter(map(node, pods))
    return [sum(n * (n - 1) // 2 for n in each.values()) for each in counts]


@pytest.mark.parametrize("seed", range(60))
def test_scaling_in_to_any_size_leaves_the_most_even_choice_of_pods_whatever_their_history(seed):
    random = Random(seed)
    scene = random_scene(random, most=10)
    pods = scene.pods("web")
    for _ in range(3):
        write_costs(scene)
        for size in range(1, len(pods)):
            assert crowding(survivors(pods, size, random)) == min(map(crowding, combinations(pods, size)))
        random.choice(pods)["spec"]["nodeName"] = node(random.choice(pods))


@pytest.mark.parametrize("seed", range(60))
def test_a_second_look_writes_nothing_even_on_keys_that_cross(seed):
    random = Random(seed)
    scene = random_scene(random, most=40)
    spread = TIGHT | {"rack": {"topologyKey": RACK}}
    configuration = config(
        **MANAGED, spread=dict(random.sample(sorted(spread.items()), random.randint(1, 3)))
    )
    pods = scene.pods("web")

    assert len(write_costs(scene, configuration)) == len(pods)
    for _ in range(3):
        assert write_costs(scene, configuration) == set()
        random.choice(pods)["spec"]["nodeName"] = node(random.choice(pods))
        write_costs(scene, configuration)


@pytest.mark.parametrize("per_node", [1, 3])
def test_replacing_any_one_of_300_pods_costs_a_few_writes(per_node):
    nodes = [f"{zone}{number}" for zone in "abc" for number in range(100 // per_node)]
    scene = Scene(*nodes)
    scene.deployment("web", dict.fromkeys(nodes, per_node))
    write_costs(scene)

    for old in Random(0).sample(scene.pods("web"), 5):
        scene.objects.remove(old)
        written = len(write_costs(scene))
        old["metadata"] |= {"name": f"new-{old['metadata']['name']}", "annotations": {}}
        scene.add(old)
        assert 1 <= written + len(write_costs(scene)) <= 4 * per_node


@pytest.mark.parametrize("theirs", ["0", "100", "-5", "nonsense"])
def test_a_cost_that_someone_else_set_or_changed_is_never_written(theirs):
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 2, "b1": 2})
    set_by_them, changed_by_them, *_ = (pod["metadata"] for pod in scene.pods("web"))
    set_by_them["annotations"][DELETION_COST] = theirs
    write_costs(scene)
    changed_by_them["annotations"][DELETION_COST] = theirs

    write_costs(scene)
    assert write_costs(scene, config()) == {"web-h1-2", "web-h1-3"}

    assert set_by_them["annotations"] == {DELETION_COST: theirs}
    assert changed_by_them["annotations"][DELETION_COST] == theirs
    assert [pod["metadata"]["annotations"] for pod in scene.pods("web")[2:]] == [{}, {}]


def test_a_pod_that_someone_wants_kept_counts_for_its_zone():
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 3, "b1": 3})
    for pod in scene.pods("web")[:2]:
        pod["metadata"]["annotations"][DELETION_COST] = "1"

    write_costs(scene)

    assert Counter(map(node, survivors(scene.pods("web"), 4, Random(0)))) == {"a1": 2, "b1": 2}


def test_siblings_of_another_owner_count_for_their_zone():
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 2, "b1": 2}, labels={"cluster": "one"})
    scene.stateful_set("db", {"a1": 2}, labels={"cluster": "one"})

    written = write_costs(scene, config(**MANAGED, siblingLabels=["cluster"]))

    assert [node(pod) for pod in survivors(scene.pods("web"), 2, Random(0))] == ["b1", "b1"]
    assert not any(name.startswith("db") for name in written)


def test_nothing_is_written_while_the_replica_set_is_choosing():
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 2, "b1": 2})
    scene.find("ReplicaSet", "web-h1")["spec"]["replicas"] = 3
    assert write_costs(scene) == set()


def test_our_note_on_a_cost_has_a_version():
    scene = Scene("a1")
    scene.deployment("web", {"a1": 1})
    write_costs(scene)
    assert scene.pods("web")[0]["metadata"]["annotations"] == {
        DELETION_COST: "-1",
        OWN_DELETION_COST: "v1:-1",
    }


@pytest.mark.parametrize("seed", range(40))
def test_the_spread_is_as_even_with_spot_nodes_and_the_last_replica_is_off_spot(seed):
    random = Random(seed)
    scene = random_scene(random, most=8)
    pods = scene.pods("web")
    write_costs(scene)
    spot = {node(pod) for pod in pods if random.random() < 0.6} - {node(random.choice(pods))}
    for name in spot:
        scene.find("Node", name)["metadata"]["labels"]["karpenter.sh/capacity-type"] = "spot"
    write_costs(scene)
    for size in range(1, len(pods)):
        left = survivors(pods, size, random)
        assert crowding(left) == min(map(crowding, combinations(pods, size)))
        assert {node(pod) for pod in left} - spot


def test_a_cost_that_a_release_wrote_is_still_ours_and_none_weighs_much_with_karpenter():
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 500, "b1": 1})
    released = {DELETION_COST: "-200000001", OWN_DELETION_COST: "v1:-200000001"}
    scene.pods("web")[0]["metadata"]["annotations"] = released
    write_costs(scene)
    assert min(1 + cost(pod) / 2**27 for pod in scene.pods("web")) > 0.999


def test_a_replacement_never_gets_a_cost_at_which_karpenter_takes_its_node_for_empty():
    scene = Scene("a1")
    scene.pod("first", "a1")["metadata"]["annotations"] = {DELETION_COST: "-2147483648"}
    assert -(2**27) < cost_below(scene.snapshot().pods) < 0


SPOT = {"karpenter.sh/capacity-type": "spot"}
FLOOR = "podspread.dev/min-on-demand"


def partly_on_spot(random, *, most):
    """And the names of its spot nodes."""
    scene = random_scene(random, most=most)
    spot = {name for name in sorted({node(pod) for pod in scene.pods("web")}) if random.random() < 0.6}
    for name in spot:
        scene.find("Node", name)["metadata"]["labels"] |= SPOT
    return scene, spot


def random_floor(random):
    return random.choice([random.randint(1, 4), f"{random.randint(5, 100)}%"])


def best_choices(pods, size, spot, minimum):
    """The choices that come nearest to the floor."""

    def shortfall(chosen):
        return max(0, parse_min_on_demand(minimum).of(size) - sum(node(pod) not in spot for pod in chosen))

    choices = list(combinations(pods, size))
    least = min(map(shortfall, choices))
    return [each for each in choices if shortfall(each) == least]


def names_of(pods):
    return sorted(pod["metadata"]["name"] for pod in pods)


@pytest.mark.parametrize("seed", range(150))
def test_at_any_size_the_floor_is_met_if_it_can_be_with_zones_as_even_as_that_allows(seed):
    random = Random(seed)
    (scene, spot), minimum = partly_on_spot(random, most=10), random_floor(random)
    configuration, pods = config(spot={"minOnDemand": minimum}), scene.pods("web")
    for _ in range(3):
        write_costs(scene, configuration)
        assert write_costs(scene, configuration) == set()
        for size in range(1, len(pods)):
            left, allowed = survivors(pods, size, random), best_choices(pods, size, spot, minimum)
            assert names_of(left) in map(names_of, allowed)
            assert crowding(left)[0] == min(crowding(each)[0] for each in allowed)
        random.choice(pods)["spec"]["nodeName"] = node(random.choice(pods))


def test_a_share_does_not_crowd_the_few_on_demand_nodes_sooner_than_it_must():
    scene = Scene("a0", "b0", "c0")
    spot = [f"{zone}{number}" for zone in "abc" for number in range(1, 8)]
    for name in spot:
        scene.node(name, labels=SPOT)
    scene.deployment("web", {"a0": 3, "b0": 3, "c0": 3} | dict.fromkeys(spot, 1))

    write_costs(scene, config(spot={"minOnDemand": "30%"}))

    on_demand = [
        sum(node(it) not in spot for it in survivors(scene.pods("web"), n, Random(0))) for n in (9, 20)
    ]
    assert on_demand == [3, 6]


def test_an_annotation_turns_costs_on_for_its_own_workload_alone_and_a_typo_takes_none_back():
    scene = Scene("a1", "b1")
    web = scene.deployment("web", {"a1": 2}, labels={"cluster": "one"})
    scene.deployment("api", {"b1": 2}, labels={"cluster": "one"})
    configuration, written = config(siblingLabels=["cluster"]), []
    for annotations in ({FLOOR: "1"}, {FLOOR: "one"}, {}):
        web["metadata"]["annotations"] = annotations
        written.append(write_costs(scene, configuration))

    assert written == [{"web-h1-0", "web-h1-1"}, set(), {"web-h1-0", "web-h1-1"}]
    assert [pod["metadata"]["annotations"] for pod in scene.pods("web")] == [{}, {}]


@pytest.mark.parametrize("kept", ["a1", "b1"])
def test_a_pod_that_someone_wants_kept_counts_towards_the_floor_only_off_spot(kept):
    scene = Scene("a1")
    scene.node("b1", labels=SPOT)
    scene.deployment("web", {"a1": 3, "b1": 3})
    next(pod for pod in scene.pods("web") if node(pod) == kept)["metadata"]["annotations"][DELETION_COST] = (
        "1"
    )

    write_costs(scene, config(spot={"minOnDemand": 2}))

    assert sorted(map(node, survivors(scene.pods("web"), 3, Random(0)))) == ["a1", "a1", "b1"]


def test_a_rollout_retires_the_old_on_demand_replicas_last():
    scene = Scene("a1")
    for name in ("b1", "c1"):
        scene.node(name, labels=SPOT)
    scene.revision(scene.deployment("web", {"a1": 2, "b1": 2, "c1": 2}), "h2", {"b1": 1, "c1": 1})

    write_costs(scene, config(spot={"minOnDemand": 2}))

    assert list(map(node, survivors(scene.pods("web")[:6], 2, Random(0)))) == ["a1", "a1"]


@pytest.mark.parametrize("minimum", [5, "30%"])
def test_under_a_floor_too_replacing_one_of_300_pods_costs_a_few_writes(minimum):
    scene, configuration = Scene(), config(spot={"minOnDemand": minimum})
    nodes = [f"{zone}{number}" for zone in "abc" for number in range(100)]
    for name in nodes:
        scene.node(name, labels=SPOT if int(name[1:]) >= 35 else {})
    scene.deployment("web", dict.fromkeys(nodes, 1))
    write_costs(scene, configuration)

    for old in Random(0).sample(scene.pods("web"), 8):
        scene.objects.remove(old)
        written = len(write_costs(scene, configuration))
        old["metadata"] |= {"name": f"new-{old['metadata']['name']}", "annotations": {}}
        scene.add(old)
        assert 1 <= written + len(write_costs(scene, configuration)) <= 12
