"""Selectors by table, then the node and pod indexes against a plain scan with those selectors."""

from itertools import product
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from podspread.policies.model import Taint, Toleration
from podspread.policies.model.decoding.decode import from_dict
from podspread.policies.model.nodes.node_set import index_nodes
from podspread.policies.model.selector_index import SelectorIndex
from podspread.policies.model.selectors import NodeTerm, Requirement, Selector
from podspread.policies.scheduler.pod_index import PodIndex
from podspread.policies.scheduler.snapshot import Snapshot
from tests.builders import named, with_metadata
from tests.policies.scheduler.asking import NODES
from tests.sandbox import objects
from tests.sandbox.objects import HOSTNAME, ZONE

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
KEYS, VALUES = st.sampled_from("kl"), st.sampled_from(["", "1", "10", "x"])
LABELS = st.dictionaries(KEYS, VALUES)
OPERATORS = st.sampled_from(["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])
REQUIREMENTS = st.builds(Requirement, KEYS, OPERATORS, st.lists(VALUES, max_size=2).map(tuple))
SELECTORS = st.builds(Selector, st.lists(REQUIREMENTS, max_size=2).map(tuple))


@pytest.mark.parametrize(
    ("operator", "values", "accepted"),
    [
        ("In", ("", "x"), ["", "x"]),
        ("NotIn", ("x",), [None, "", "2", "10"]),
        ("Exists", (), ["", "2", "10", "x"]),
        ("DoesNotExist", (), [None]),
        ("Gt", ("2",), ["10"]),
        ("Lt", ("10",), ["2"]),
        ("Gt", ("x",), []),
        ("Lt", ("5", "50"), []),
    ],
)
def test_an_operator_accepts_what_kubernetes_does(operator, values, accepted):
    requirement = Requirement("key", operator, values)

    assert [each for each in (None, "", "2", "10", "x") if requirement.accepts(each)] == accepted


def test_label_keys_are_merged_once_and_skipped_where_the_pod_lacks_them():
    labels, keys = {"rev": "2", "tenant": "x"}, {"same": ["rev", "absent"], "other": ["tenant"]}
    once = Selector.of({"app": "web"}).narrowed(labels, **keys)

    assert str(once) == "app in (web),rev in (2),tenant notin (x)"
    assert once.narrowed(labels, **keys) == once


def test_a_selector_is_written_as_the_api_reads_it():
    selector = Selector.of({"app": "web"}, [Requirement("app", "In", ("db",)), Requirement("rev", "Exists")])

    assert selector.to_dict() == {
        "matchLabels": {"app": "web"},
        "matchExpressions": [
            {"key": "app", "operator": "In", "values": ["db"]},
            {"key": "rev", "operator": "Exists"},
        ],
    }


@seeded
@given(st.lists(LABELS, max_size=6), SELECTORS, SELECTORS)
def test_node_sets_select_and_combine_as_a_scan_does(labels, first, second):
    made = [
        from_dict(with_metadata(named("v1", "Node", f"n{at}"), labels=each)) for at, each in enumerate(labels)
    ]
    nodes = index_nodes(reversed(made))
    ours, theirs = (nodes.selected_by(each) for each in (first, second))
    one, other = ({node.name for node in made if each.matches(node.labels)} for each in (first, second))

    assert [node.name for node in ours] == sorted(one)
    assert (len(ours), bool(ours), "n0" in ours, "absent" in ours) == (
        len(one),
        bool(one),
        "n0" in one,
        False,
    )
    assert ours.domains("k") == {node.labels["k"] for node in made if node.name in one and "k" in node.labels}
    assert [ours & theirs, ours | theirs, ours ^ theirs, ours - theirs] == [
        nodes.named(each) for each in (one & other, one | other, one ^ other, one - other)
    ]


def test_every_method_of_a_node_set_answers_with_a_subset():
    nodes = index_nodes(map(from_dict, NODES))
    some, anywhere = nodes.named(["a1", "b1"]), NodeTerm((Requirement(ZONE, "Exists"),))

    assert some.named(["a1", "a2", "absent"]) == some.labelled(ZONE, ["a", "c"]) == nodes.named(["a1"])
    assert some.having(bool) == some.where(bool) == some.matching([anywhere]) == some.allowed_by(None) == some


def test_sets_of_different_clusters_are_never_equal():
    assert index_nodes(map(from_dict, NODES)) != index_nodes(map(from_dict, NODES))


def test_the_domains_of_a_few_nodes_among_many_are_their_labels():
    made = [from_dict(objects.node(f"a{number}")) for number in range(30)]
    nodes = index_nodes([*made, replace(made[0], name="bare", labels={})])

    assert nodes.named(["a3", "a17", "bare"]).domains(HOSTNAME) == {"a3", "a17"}


@pytest.mark.parametrize("seed", range(5))
def test_node_sets_judge_taints_as_a_scan_does(seed):
    random, node, pod = Random(seed), from_dict(objects.node("a")), from_dict(objects.pod("p"))
    effects, values = ("NoSchedule", "NoExecute", "PreferNoSchedule"), ["", "1", "2"]
    taints = [Taint(*each) for each in product("kl", effects, values)]
    operators = ["", "Equal", "Exists", "Gt", "Lt"]
    tolerations = [Toleration(*each) for each in product(["", *"klm"], operators, values, ["", *effects])]
    made = [replace(node, name=f"n{at}", taints=tuple(random.sample(taints, at % 4))) for at in range(40)]
    snapshot, extra = Snapshot(), random.choice(taints)
    for each in made:
        snapshot.put(each)
    nodes = snapshot.nodes

    def scan(spec, judged, more):
        def tolerated(taint):
            return taint.effect not in judged or any(each.tolerates(taint) for each in spec.tolerations)

        return nodes.named(
            it.name for it in made if all(map(tolerated, (*it.taints, *more.get(it.name, ()))))
        )

    for _ in range(60):
        spec = replace(pod.spec, tolerations=tuple(random.sample(tolerations, random.randrange(12))))
        judged = random.choice([effects[:2], effects[2:]])
        with snapshot.with_changed(replace(it, taints=(*it.taints, extra)) for it in made[:2]):
            assert nodes.tolerated_by(spec, judged) == scan(spec, judged, {"n0": [extra], "n1": [extra]})
        assert nodes.tolerated_by(spec, judged) == scan(spec, judged, {})


@pytest.mark.parametrize("seed", range(5))
def test_the_selector_index_finds_what_a_scan_does_as_selectors_come_and_go(seed):
    random, index, selectors = Random(seed), SelectorIndex(), {}

    def requirement():
        operator = random.choice(["In", "In", "In", "NotIn", "Exists", "DoesNotExist"])
        return Requirement(random.choice("klm"), operator, tuple(random.choices("xy", k=random.randrange(3))))

    for item in random.choices(range(100), k=300):
        if selectors.pop(item, None):
            index.remove(item)
        else:
            selectors[item] = Selector(tuple(requirement() for _ in range(random.randrange(4))))
            index.add(item, selectors[item])
        labels = {key: random.choice("xy") for key in random.sample("klm", random.randrange(4))}

        assert index.matching(labels) == [each for each, it in selectors.items() if it.matches(labels)]


def test_shared_labels_and_equal_selectors_do_not_make_the_selector_index_try_them_all(monkeypatch):
    index, tried, matches = SelectorIndex(), [], Selector.matches
    for number in range(200):
        index.add(number, Selector.of({"instance": "prod", "name": f"app-{number}"}))
        index.add(-1 - number, Selector.of({"instance": "prod", "name": "cache"}))
    monkeypatch.setattr(Selector, "matches", lambda self, labels: tried.append(self) or matches(self, labels))

    assert index.matching({"instance": "prod", "name": "app-70"}) == [70]
    assert len(tried) <= 3


PODS = st.builds(
    lambda name, namespace, node, labels, terminating: replace(
        from_dict(objects.pod(name, namespace, nodeName=node, labels=labels)), terminating=terminating
    ),
    st.sampled_from("pqr"),
    st.sampled_from(["shop", "lab"]),
    st.sampled_from(["", "a1"]),
    LABELS,
    st.booleans(),
)


@seeded
@given(st.lists(st.tuples(PODS, st.booleans(), SELECTORS), max_size=15))
def test_the_pod_index_finds_what_a_scan_does_as_pods_come_and_go(steps):
    index, pods = PodIndex(), {}

    for pod, stays, selector in steps:
        if old := pods.pop((pod.namespace, pod.name), None):
            index.discard(old)
        if stays:
            index.add(pods.setdefault((pod.namespace, pod.name), pod))

        scan = [each for each in pods.values() if each.namespace == "shop" and selector.matches(each.labels)]
        assert sorted(index.matching("shop", selector), key=str) == sorted(scan, key=str)
        holding = {each.namespace for each in pods.values() if selector.matches(each.labels)}
        assert holding <= set(index.namespaces_with(selector)) <= set(index.namespaces())
        assert list(index.pending()) == [each for each in pods.values() if not each.node]
        assert list(index.terminating("shop")) == [each for each in index.within("shop") if each.terminating]
        assert set(index.namespaces()) == {namespace for namespace, _ in pods}


def test_a_label_that_all_workloads_share_does_not_make_the_pod_index_try_them_all(monkeypatch):
    index, tried = PodIndex(), []
    for number in range(200):
        labels = {"instance": "prod", "name": f"app-{number // 2}"}
        index.add(from_dict(objects.pod(f"p{number}", "shop", labels=labels)))
    matches = Selector.matches
    monkeypatch.setattr(
        Selector, "matches", lambda self, labels: tried.append(labels) or matches(self, labels)
    )

    found = index.matching("shop", Selector.of({"instance": "prod", "name": "app-7"}))

    assert ([pod.name for pod in found], len(tried)) == (["p14", "p15"], 2)
