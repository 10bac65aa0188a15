"""A snapshot that has been changed step by step answers as one built afresh from the same objects."""

import random

import pytest
from msgspec.structs import replace

from podspread.policies import CannotPredict, Filter, InputError, Snapshot
from podspread.policies.model.decoding.decode import from_dict
from podspread.policies.scheduler.filters import Resources
from tests import builders as make
from tests.policies.scheduler.asking import running, snapshot_of
from tests.policies.scheduler.worlds import NAMESPACES, World
from tests.sandbox import objects


def key_of(obj):
    return obj["kind"], obj["metadata"].get("namespace"), obj["metadata"]["name"]


def answers(snapshot, pod):
    try:
        fit = snapshot.fit(pod, snapshot.nodes)
    except CannotPredict:
        return "cannot predict"
    if not fit.nodes:
        return fit.refusal.by, bool(snapshot.explain(pod, fit.refusal))
    return [node.name for node in fit.nodes], snapshot.filter(Resources).roomiest(pod, fit.nodes).name


class Walk:
    """Makes each change twice: to a snapshot, and to a plain dict of objects that a fork simply copies."""

    def __init__(self, seed):
        self.random, self.world = random.Random(seed), World(seed)
        self.newcomers = [self.world.newcomer() for _ in range(60)]
        self.objects = {key_of(each): each for each in self.world.objects}
        self.snapshot = Snapshot.from_objects(self.objects.values())
        self.saved = []

    def step(self):
        changes = [self.place, self.place, self.move, self.remove, self.remove]
        changes += [] if self.saved else [self.put, self.put, self.drop]
        self.random.choice(changes + [self.fork] * (len(self.saved) < 3))()
        if self.random.random() < 0.25:
            self.compare()

    def compare(self):
        fresh = Snapshot.from_objects(self.objects.values())
        assert sorted(self.snapshot.pods, key=str) == sorted(fresh.pods, key=str)
        for pod in map(from_dict, self.random.sample(self.newcomers, 20)):
            assert answers(self.snapshot, pod) == answers(fresh, pod)

    def place(self, pod=None):
        pod, node = pod or self.random.choice(self.newcomers), self.random.choice(self.world.nodes)
        self.snapshot.place(from_dict(pod), node)
        self.objects[key_of(pod)] = pod | {"spec": pod["spec"] | {"nodeName": node}}

    def move(self):
        self.place(self.random.choice([lambda pod: pod, make.terminating])(self.some_pod()))

    def remove(self):
        self.snapshot.remove(from_dict(self.objects.pop(key_of(self.some_pod()))))

    def fork(self):
        self.saved.append(dict(self.objects))
        with self.snapshot.fork():
            for _ in range(self.random.randrange(6)):
                self.step()
        self.objects = self.saved.pop()

    def put(self):
        name, choice = self.random.choice(self.world.nodes), self.random.choice
        obj = choice(
            [
                self.world.node(name),
                self.world.resident(),
                choice(self.world.objects),
                make.csi_node(name, choice([0, 9])),
                make.device_slice(name, make.gpu("new"), generation=3),
                objects.namespace(choice(sorted(NAMESPACES)), labels={"team": choice(["sales", "other"])}),
            ]
        )
        self.objects[key_of(obj)] = obj
        self.snapshot.put(from_dict(obj))

    def change_a_node(self):
        """It comes, goes, comes back, is made anew, or changes in all but its labels."""
        node = self.world.node(self.random.choice(self.world.nodes))
        old = self.objects.pop(key_of(node), None)
        if old and self.random.random() < 0.3:
            self.snapshot.drop(from_dict(old))
            return
        if old and self.random.random() < 0.5:
            node["metadata"] = old["metadata"]
        self.objects[key_of(node)] = node
        self.snapshot.put(from_dict(node))

    def drop(self):
        self.snapshot.drop(from_dict(self.objects.pop(self.random.choice(list(self.objects)))))

    def some_pod(self):
        pods = [each for each in self.objects.values() if each["kind"] == "Pod"]
        return self.random.choice([each for each in pods if not from_dict(each).finished])


@pytest.mark.parametrize("seed", range(12))
def test_any_run_of_changes_leaves_the_state_of_a_rebuild(seed):
    walk = Walk(seed)

    for _ in range(50):
        walk.step()

    walk.compare()


@pytest.mark.parametrize("seed", range(6))
def test_filters_that_outlast_changes_to_nodes_answer_as_new_ones(seed):
    walk = Walk(seed)
    walk.world.nodes += [f"{name}-late" for name in walk.world.nodes[::3]]
    walk.compare()
    resources = walk.snapshot.filter(Resources)

    for _ in range(12):
        for _ in range(3):
            walk.change_a_node()
            walk.move()
        walk.compare()

    assert walk.snapshot.filter(Resources) is resources


def test_nodes_stay_in_order_of_name_however_many_come_later():
    snapshot, pod = Snapshot.from_objects([objects.node("m")]), objects.pod("web", "shop")
    names = [f"{letter}{number}" for letter in "az" for number in range(80)]
    random.Random(0).shuffle(names)

    for count, name in enumerate(names, 1):
        snapshot.put(from_dict(objects.node(name)))
        assert snapshot.feasible_nodes(pod) == sorted(["m", *names[:count]])


def test_a_users_filter_is_made_anew_after_a_node_has_changed():
    class Anything(Filter):
        def narrow(self, pod, nodes):
            return nodes

    snapshot = Snapshot.from_objects([objects.node("a1")], filters=[Anything])
    before = snapshot.filter(Anything)

    snapshot.put(from_dict(objects.node("a1", taints=[objects.taint("spot")])))

    assert snapshot.filter(Anything) is not before


def test_a_fork_is_reverted_when_an_error_leaves_it():
    pod = from_dict(running("db", "a1"))
    snapshot = snapshot_of(running("db", "a1"))

    def change_a_node_too():
        with snapshot.fork():
            snapshot.remove(pod)
            snapshot.put(from_dict(objects.node("d1")))

    with pytest.raises(InputError, match="only pods can change within a fork"):
        change_a_node_too()
    assert list(snapshot.pods) == [pod]


GPUS = [make.device_slice(name, make.gpu("one")) for name in ("a1", "a2", "b1", "c1")]


@pytest.mark.parametrize(
    ("spec", "others"),
    [
        pytest.param({}, [], id="room"),
        pytest.param(
            {"volumes": make.mounts("data")},
            [
                *make.disk("data"),
                make.csi_driver(preventPodSchedulingIfMissing=True),
                *(make.csi_node(name, 9) for name in ("a1", "a2", "b1", "c1")),
            ],
            id="a CSI driver",
        ),
        pytest.param(
            {"resourceClaims": make.claiming("gpu")},
            [make.device_class(), make.device_claim("gpu"), *GPUS],
            id="a device",
        ),
        pytest.param(
            {"containers": [make.container(limits={"example.com/gpu": "1"})]},
            [make.device_class(extendedResourceName="example.com/gpu"), *GPUS],
            id="an extended resource",
        ),
    ],
)
def test_a_node_that_was_left_out_when_a_filter_first_looked_has_what_a_pod_needs_afterwards(spec, others):
    snapshot, pod = snapshot_of(*others), objects.pod("web", **spec)

    with snapshot.without(snapshot.nodes.named(["c1"])):
        assert snapshot.feasible_nodes(pod) == ["a1", "a2", "b1"]

    assert snapshot.feasible_nodes(pod) == ["a1", "a2", "b1", "c1"]


def test_a_node_is_cordoned_only_within_the_fork_that_tries_it():
    snapshot, pod = snapshot_of(), objects.pod("web")
    assert "c1" in snapshot.feasible_nodes(pod)

    with snapshot.with_changed([replace(snapshot.node("c1"), cordoned=True)]):
        assert (snapshot.feasible_nodes(pod), snapshot.node("c1").cordoned) == (["a1", "a2", "b1"], True)

    assert ("c1" in snapshot.feasible_nodes(pod), snapshot.node("c1").cordoned) == (True, False)
