"""The systems that need a majority of their members, and how their charts and operators mark a member."""

from collections.abc import Collection
from typing import NamedTuple

import msgspec

from podspread.policies.model import Labels, Pod

NAME, INSTANCE = "app.kubernetes.io/name", "app.kubernetes.io/instance"
COMPONENT = "app.kubernetes.io/component"
_RELEASE = (INSTANCE, NAME)


class Mark(msgspec.Struct, frozen=True):
    """A member has all of these."""

    labels: Labels = {}
    ports: tuple[int, ...] = ()
    claim: str = ""  # A part of the name of one of its claims.
    sure: bool = True  # False if the same pods can run with no majority, or count it otherwise.

    def is_on(self, pod: Pod, ports: Collection[int] | None) -> bool:
        """Where the ports were not read, the labels alone decide."""
        return (
            self.labels.items() <= pod.labels.items()
            and (bool(self.labels) if ports is None else all(each in ports for each in self.ports))
            and (not self.claim or any(self.claim in each for each in pod.volumes.claims))
        )


class System(NamedTuple):
    name: str
    marks: list[Mark]  # The first that is on a pod counts.
    cluster: tuple[str, ...] = _RELEASE  # The members of one quorum share these labels.
    unless: tuple[tuple[str, str], ...] = ()  # A pod with one of these labels has no vote.


_ECK = "elasticsearch.k8s.elastic.co"
_PERCONA_MONGODB = {NAME: "percona-server-mongodb"}

SYSTEMS = (
    System(
        "etcd",
        [Mark({key: "etcd"}, (2380,)) for key in (COMPONENT, NAME, "app")]
        + [Mark(ports=(2379, 2380), sure=False)],
        cluster=("etcd_cluster", *_RELEASE),
    ),
    System("ZooKeeper", [Mark({COMPONENT: "zookeeper"}, (2888, 3888)), Mark(ports=(2888, 3888))]),
    System(
        "Kafka's KRaft",
        [Mark({"strimzi.io/controller-role": "true"}), Mark({COMPONENT: "controller-eligible"})],
        cluster=("strimzi.io/cluster", *_RELEASE),
    ),
    System("Redis Sentinel", [Mark(ports=(26379,))]),
    System("Consul", [Mark({"app": "consul", "component": "server"})], cluster=("release",)),
    System("Vault", [Mark({NAME: "vault", "component": "server"}, sure=False)]),
    System("NATS JetStream", [Mark({COMPONENT: "nats"}, (6222,), claim="-js-", sure=False)]),
    System("RabbitMQ", [Mark({key: "rabbitmq"}, sure=False) for key in (COMPONENT, NAME)]),
    System("CockroachDB", [Mark({key: "cockroachdb"}, (26257,), sure=False) for key in (COMPONENT, NAME)]),
    System("Elasticsearch", [Mark({f"{_ECK}/node-master": "true"})], cluster=(f"{_ECK}/cluster-name",)),
    System("Ceph", [Mark({"app": "rook-ceph-mon"})], ("mon_cluster",), unless=(("mon_canary", "true"),)),
    System(
        "MongoDB",
        [Mark(_PERCONA_MONGODB | {COMPONENT: role}) for role in ("mongod", "cfg", "arbiter")]
        + [Mark({NAME: "mongodb", COMPONENT: role}, sure=False) for role in ("mongodb", "arbiter")],
        cluster=(*_RELEASE, "app.kubernetes.io/replset"),
    ),
    System("Galera", [Mark({NAME: "percona-xtradb-cluster", COMPONENT: "pxc"}), Mark(ports=(3306, 4567))]),
)

# Most pods have none of these, which spares them the table.
_LABELS = {label for system in SYSTEMS for mark in system.marks for label in mark.labels.items()}
_PORTS = {port for system in SYSTEMS for mark in system.marks for port in mark.ports}


class Recognised(NamedTuple):
    system: str
    sure: bool
    cluster: tuple[str | None, ...] | None  # None if no label says which installation it belongs to.


def recognise(pod: Pod, ports: Collection[int] | None) -> Recognised | None:
    labels = pod.labels
    if _LABELS.isdisjoint(labels.items()) and _PORTS.isdisjoint(ports or ()):
        return None
    for system in SYSTEMS:
        mark = next((each for each in system.marks if each.is_on(pod, ports)), None)
        if mark and labels.items().isdisjoint(system.unless):
            is_named = any(key in labels for key in system.cluster if key != NAME)
            return Recognised(
                system.name, mark.sure, tuple(map(labels.get, system.cluster)) if is_named else None
            )
    return None
