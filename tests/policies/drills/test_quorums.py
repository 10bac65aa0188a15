"""Systems that need a majority, recognised or declared."""

import pytest

from podspread.policies.workloads.quorum_systems import COMPONENT, INSTANCE, NAME, SYSTEMS
from tests.builders import mounts
from tests.policies.drills.drilling import drill, impacts, outcome, running, service, three_zones

TWO_IN_C = {"a1": 1, "c1": 1, "c2": 1}
QUORUM = "podspread.dev/quorum"
ECK = "elasticsearch.k8s.elastic.co"
ETCD = {"labels": {NAME: "etcd"}, "containers": running(ports=[2379, 2380])}
MEMBERS = [
    ("etcd", {COMPONENT: "etcd"}, [2380], True),
    ("etcd", {}, [2379, 2380], False),
    ("ZooKeeper", {}, [2181, 2888, 3888], True),
    ("Kafka's KRaft", {"strimzi.io/controller-role": "true"}, [], True),
    ("Redis Sentinel", {}, [6379, 26379], True),
    ("Consul", {"app": "consul", "component": "server"}, [8300], True),
    ("Vault", {NAME: "vault", "component": "server"}, [8201], False),
    ("NATS JetStream", {COMPONENT: "nats"}, [6222], False),
    ("RabbitMQ", {COMPONENT: "rabbitmq"}, [], False),
    ("CockroachDB", {COMPONENT: "cockroachdb"}, [26257], False),
    ("Elasticsearch", {f"{ECK}/node-master": "true"}, [], True),
    ("Ceph", {"app": "rook-ceph-mon"}, [], True),
    ("MongoDB", {NAME: "percona-server-mongodb", COMPONENT: "mongod"}, [], True),
    ("Galera", {}, [3306, 4567], True),
]


def one_set(placed=TWO_IN_C, **options):
    scene = three_zones()
    scene.stateful_set("web", placed, **options)
    return scene


def test_each_system_has_a_case():
    assert {each[0] for each in MEMBERS} == {each.name for each in SYSTEMS}


@pytest.mark.parametrize(("system", "labels", "ports", "sure"), MEMBERS)
def test_one_member_of_three_is_no_quorum_and_a_guess_names_the_annotation(system, labels, ports, sure):
    found = outcome(one_set(labels=labels, containers=running(ports=ports), volumes=mounts("web-js-web-0")))
    quorum = found["quorum"]

    assert (found["impact"], quorum["members"], quorum["needed"], quorum["sure"]) == ("NoQuorum", 3, 2, sure)
    assert quorum["message"].startswith(system)
    assert ("probably" in quorum["message"] and QUORUM in quorum["message"]) == (not sure)


@pytest.mark.parametrize(
    ("labels", "ports"),
    [
        pytest.param({NAME: "etcd"}, [2379], id="etcd's proxy"),
        pytest.param({"strimzi.io/controller-role": "false"}, [], id="a broker"),
        pytest.param({"app": "consul", "component": "client"}, [], id="Consul's client"),
        pytest.param({COMPONENT: "nats"}, [6222], id="NATS without JetStream"),
        pytest.param({f"{ECK}/node-master": "false"}, [], id="a data node"),
        pytest.param({"app": "rook-ceph-mon", "mon_canary": "true"}, [], id="a canary"),
        pytest.param({NAME: "percona-server-mongodb", COMPONENT: "mongos"}, [], id="a router"),
        pytest.param({}, [4567], id="Sinatra"),
    ],
)
def test_what_only_looks_like_a_member_has_no_quorum(labels, ports):
    found = outcome(one_set(labels=labels, containers=running(ports=ports)))

    assert (found["impact"], found["quorum"]) == ("Degraded", None)


@pytest.mark.parametrize(
    ("placed", "impact"),
    [
        ({"a1": 1, "b1": 1, "c1": 1}, "Degraded"),
        ({"a1": 2, "c1": 2}, "NoQuorum"),
        ({"a1": 3, "c1": 2}, "Degraded"),
        ({"a1": 1, "": 1, "c1": 1}, "NoQuorum"),
        ({"c1": 3}, "Down"),
    ],
)
def test_a_majority_is_more_than_half(placed, impact):
    assert outcome(one_set(placed, **ETCD))["impact"] == impact


def test_members_count_that_are_wanted_and_have_no_pod():
    scene = one_set({"a1": 1, "b1": 1, "c1": 1}, **ETCD)
    scene.find("StatefulSet", "web")["spec"]["replicas"] = 5

    assert outcome(scene)["impact"] == "NoQuorum"


@pytest.mark.parametrize("on", ["the workload", "its pods"])
@pytest.mark.parametrize(
    ("value", "options", "impact"),
    [
        ("majority", {}, "NoQuorum"),
        (" 2\n", {}, "NoQuorum"),
        ("1", ETCD, "Degraded"),
        ("none", ETCD, "Degraded"),
    ],
)
def test_the_annotation_overrides_what_is_recognised(on, value, options, impact):
    scene = one_set(annotations={QUORUM: value} if on == "its pods" else {}, **options)
    if on == "the workload":
        scene.find("StatefulSet", "web")["metadata"]["annotations"] = {QUORUM: value}

    assert (outcome(scene)["impact"], drill(scene)["warnings"]) == (impact, [])


@pytest.mark.parametrize("value", ["", "0", "-1", "most", "50%", "²", "9" * 5000])
def test_a_bad_value_gets_a_warning_and_hides_no_quorum(value):
    scene = one_set(annotations={QUORUM: value}, **ETCD)

    [warning] = drill(scene)["warnings"]
    assert warning.startswith(f"StatefulSet shop/web: {QUORUM} {value[:40]!r} is ignored; write majority")
    assert outcome(scene)["impact"] == "NoQuorum"


def monitors(*nodes):
    scene = three_zones()
    for name, node in zip("abc", nodes, strict=True):
        scene.deployment(f"mon-{name}", {node: 1}, labels={"app": "rook-ceph-mon", "mon": name})
    return scene


def test_members_that_are_workloads_of_their_own_share_one_impact():
    assert impacts(monitors("a1", "b1", "c1")) == {"mon-c": "Degraded"}
    assert impacts(monitors("a1", "c1", "c2")) == {"mon-b": "NoQuorum", "mon-c": "NoQuorum"}
    assert outcome(monitors("a1", "c1", "c2"), name="mon-b")["together"] == ["mon-a", "mon-c"]


def test_a_member_whose_deployment_has_no_pod_still_counts():
    scene = monitors("a1", "b1", "c1")
    scene.objects.remove(scene.find("Pod", "mon-b-h1-0"))

    assert outcome(scene, name="mon-c")["quorum"]["members"] == 3
    assert impacts(scene) == {"mon-c": "NoQuorum"}


def test_a_second_pod_in_a_rollout_is_no_second_member():
    scene = monitors("a1", "c1", "c2")
    scene.revision(scene.find("Deployment", "mon-a"), "h2", {"b1": 1})

    assert set(impacts(scene).values()) == {"NoQuorum"}


def test_members_that_declare_a_quorum_may_differ_in_their_arguments():
    scene = three_zones()
    for name, node in zip("xyz", TWO_IN_C, strict=True):
        options = {"annotations": {QUORUM: "majority"}, "containers": running(args=[f"--id={name}"])}
        scene.deployment(name, {node: 1}, labels={"part": "raft"}, **options)
        service(scene, name, app=name)
    service(scene, "raft", part="raft")

    assert impacts(scene) == {"y": "NoQuorum", "z": "NoQuorum"}


@pytest.mark.parametrize("by_release", [True, False])
def test_two_installations_under_one_budget_lend_each_other_no_member(by_release):
    scene = three_zones()
    for name, placed in (("web", TWO_IN_C), ("other", {"a1": 3})):
        labels = ETCD["labels"] | ({INSTANCE: name} if by_release else {})
        scene.stateful_set(name, placed, **ETCD | {"labels": labels})
        service(scene, name, app=name)
    scene.budget("all", "web", allowed=9)["spec"]["selector"] = {}

    assert impacts(scene) == {"web": "NoQuorum"}


def test_an_arbiter_does_not_stand_in_for_the_only_server():
    scene = three_zones()
    for name, role, node in (("web", "mongodb", "c1"), ("arbiter", "arbiter", "a1")):
        scene.stateful_set(name, {node: 1}, labels={NAME: "mongodb", INSTANCE: "db", COMPONENT: role})

    assert impacts(scene) == {"web": "Down"}


def test_a_member_that_accepts_no_risk_is_not_covered_by_those_that_do():
    scene = three_zones()
    for name, node in (("mon-a", "a1"), ("mon-b", "c1"), ("mon-c", "c2")):
        accepted = {"podspread.dev/accept-risk": "a test rig"} if node != "a1" else {}
        labels = {"app": "rook-ceph-mon", "mon_cluster": "ceph", "mon": name}
        scene.deployment(name, {node: 1}, labels=labels, annotations=accepted)

    assert impacts(scene) == dict.fromkeys(("mon-a", "mon-b", "mon-c"), "NoQuorum")
