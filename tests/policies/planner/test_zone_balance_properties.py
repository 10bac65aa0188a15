"""Seeded random clusters, held against arithmetic and search that share no code with the planner."""

from collections import Counter, deque
from fractions import Fraction
from itertools import permutations
from random import Random

from podspread.policies import Snapshot, names
from podspread.policies.model.decoding.decode import from_dict
from podspread.policies.skew.zones.tally import ZoneTally
from podspread.policies.workloads.scope import Scope
from tests.policies.balancing import SPOT, balancing, plan_of
from tests.policies.scenes import TIGHT, Scene, ready
from tests.sandbox import objects


def crowding(counts):
    return sum(count * (count - 1) for count in counts.values())


def zones_of(placed):
    return Counter(node[0] for node in placed.elements())


class World:
    def __init__(self, seed, *, zones, workloads, rough):
        """If `rough`, zones have several nodes, some of them spot or full, and workloads may be skewed."""
        random = Random(seed)
        nodes = [f"{zone}{n}" for zone in zones for n in range(random.randint(1, 3) if rough else 1)]
        self.cpu = {node: random.choice([16, 16, 16, 32]) for node in nodes}
        self.spot = {node for node in nodes if rough and random.random() < 0.3}
        self.tolerance = random.choice([0, 5, 10, 10, 20])
        self.extra_skew = random.choice([0, 2]) if rough else 9
        self.policy = (
            {"minOnDemand": random.choice([0, 1]), "moveBack": random.random() < 0.5} if rough else {}
        )
        likely = nodes[: random.randint(1, len(nodes))]
        self.placed = {
            f"w{n}": Counter(random.choices(likely, k=random.randint(1, 4))) for n in range(workloads)
        }
        used = sum(self.placed.values(), Counter())
        self.pods = {node: used[node] + (random.choice([0, 1, 3, 50]) if rough else 50) for node in nodes}

    def plan(self):
        scene = Scene()
        for node, cpu in self.cpu.items():
            scene.node(node, cpu=cpu, pods=self.pods[node], labels=SPOT if node in self.spot else {})
        for name, placed in self.placed.items():
            scene.deployment(name, placed, cpu="10m")
        spread = {key: rule | {"extraSkew": self.extra_skew} for key, rule in TIGHT.items()}
        return plan_of(scene, balancing(f"{self.tolerance}%", spread=spread, spot=self.policy))

    def play(self, plan):
        for each in plan["workloads"]:
            for move in each["moves"]:
                before = self.placed[each["name"]]
                assert before[move["from"]]
                self.placed[each["name"]] = before - Counter([move["from"]]) + Counter([move["to"]])
                yield move, before, self.placed[each["name"]]

    def outside(self, placements):
        """The sum of how far each zone is outside the tolerance."""
        pods, room = zones_of(sum(placements, Counter())), Counter()
        for node, cpu in self.cpu.items():
            room[node[0]] += cpu
        gaps = (Fraction(pods[it], pods.total()) - Fraction(room[it], room.total()) for it in room)
        return sum(max(0, abs(gap) - Fraction(self.tolerance, 100)) for gap in gaps)

    def neighbours(self, state):
        """With one node in each zone, a move crowds nothing if it goes where the workload has fewer."""
        for at, placed in enumerate(map(Counter, state)):
            for source, target in permutations(self.cpu, 2):
                if placed[source] > placed[target]:
                    moved = tuple(sorted((placed - Counter([source]) + Counter([target])).elements()))
                    yield tuple(sorted((*state[:at], moved, *state[at + 1 :])))

    @property
    def state(self):
        return tuple(sorted(tuple(sorted(each.elements())) for each in self.placed.values()))

    def fewest_moves(self):
        """To within the tolerance. None if no series of moves gets there."""
        seen, queue = {self.state}, deque([(self.state, 0)])
        while queue:
            state, moves = queue.popleft()
            if not self.outside(map(Counter, state)):
                return moves
            queue.extend((each, moves + 1) for each in set(self.neighbours(state)) - seen)
            seen.update(self.neighbours(state))
        return None


def test_no_move_for_the_balance_costs_a_workload_anything_and_planning_again_finds_nothing():
    balanced = 0
    for seed in range(100):
        world = World(seed, zones="abcd"[: 2 + seed % 3], workloads=8, rough=True)
        plan = world.plan()
        for move, before, after in world.play(plan):
            if move["purpose"] == "balance":
                balanced += 1
                assert move["method"] == "surge", seed
                assert crowding(after) <= crowding(before), seed
                assert crowding(zones_of(after)) <= crowding(zones_of(before)), seed
                kinds = move["from"] in world.spot, move["to"] in world.spot
                assert kinds != (False, True), seed
                assert not (kinds == (True, False) and world.policy["moveBack"]), seed
        assert sum(world.placed.values(), Counter()) <= Counter(world.pods), seed
        assert bool(plan["zoneBalance"]["blocked"]) == bool(world.outside(world.placed.values())), seed
        assert not any(each["moves"] for each in world.plan()["workloads"]), seed
    assert balanced > 130


def test_no_search_reaches_the_tolerance_by_fewer_moves_and_the_plan_stops_only_when_none_helps():
    compared, missed, longer = 0, [], []
    for seed in range(120):
        world = World(seed, zones="abc", workloads=4, rough=False)
        fewest = world.fewest_moves()
        made = len(list(world.play(world.plan())))
        left = world.outside(world.placed.values())
        assert all(world.outside(map(Counter, each)) >= left for each in world.neighbours(world.state)), seed
        if fewest is not None:
            compared += bool(fewest)
            missed += [seed] * bool(left)
            longer += [seed] * (made > fewest)
    assert compared > 50
    assert longer == []
    assert missed == [96, 111]  # Only a detour, by a move that does not help by itself, would get there.


def random_object(random):
    if (dice := random.random()) < 0.1:
        return objects.namespace("shop", policy=random.choice(["default", "default", None]))
    name = random.choice(["a1", "a2", "b1", "c1"])
    if dice < 0.4:
        taints = random.choice([[], [], [objects.taint("gpu")]])
        node = objects.node(
            name, zone=random.choice([name[0], "d", None]), cpu=random.randint(1, 3), taints=taints
        )
        node["spec"]["unschedulable"] = random.random() < 0.2
        node["status"]["conditions"] = ready(random.random() < 0.8)
        return node
    scene = Scene()
    labels = random.choice([{}, {}, {names.POLICY: "default"}, {names.POLICY: names.NO_POLICY}])
    scene.deployment(f"w{random.randrange(8)}", {random.choice([name, name, ""]): 1}, labels=labels)
    [pod] = (each for each in scene.objects if each["kind"] == "Pod")
    pod["status"]["phase"] = random.choice(["Running"] * 5 + ["Failed"])
    return pod


def test_a_tally_that_follows_changes_equals_one_that_is_made_anew():
    counted = 0
    for random in map(Random, range(10)):
        scope = Scope(snapshot=(snapshot := Snapshot()), config=balancing())
        tally = ZoneTally(scope)
        for _ in range(200):
            obj, gone = from_dict(random_object(random)), random.random() < 0.15
            if (old := snapshot.counterpart(obj)) or not gone:
                with tally.following(old, None if gone else obj):
                    (snapshot.drop if gone else snapshot.put)(obj)
            anew = ZoneTally(scope)
            assert (tally.shares, tally.zones_out) == (anew.shares, anew.zones_out)
            counted += any(tally.shares.pods.values())
    assert counted > 400
