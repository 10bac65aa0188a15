"""Clusters of ordinary shapes on which a careless planner is quadratic. Each takes its size.

Workloads have three replicas, all in zone a, unless said.
"""

from collections.abc import Callable
from typing import NamedTuple

from podspread.policies import names
from tests import builders as make
from tests.policies.scenes import TIGHT, Scene
from tests.sandbox import objects
from tests.sandbox.objects import HOSTNAME, ZONE


def own_namespaces(workloads: int) -> Scene:
    scene = _scene(workloads)
    for number in range(workloads):
        name, namespace = f"app-{number}", f"team-{number}"
        scene.add(objects.namespace(namespace, policy="default", labels={"team": namespace}))
        # Half select by their own label in every namespace, and half by a common label in their own.
        app, chosen = (name, {}) if number % 2 else ("web", {"matchLabels": {"team": namespace}})
        apart = make.affinity(apart=[make.term(app, HOSTNAME, namespaceSelector=chosen)])
        scene.deployment(app, _stacked(number, workloads), namespace, affinity=apart)
    return scene


def own_pools(workloads: int) -> Scene:
    scene = Scene()
    for number in range(workloads):
        pool = f"pool-{number}"
        for zone in "abc":
            scene.node(f"{zone}-{pool}", labels={"pool": pool}, taints=[objects.taint("pool", pool)])
        tolerations = [{"key": "pool", "value": pool}]
        scene.deployment(pool, {f"a-{pool}": 3}, nodeSelector={"pool": pool}, tolerations=tolerations)
    return scene


def one_partly_on_spot(replicas: int) -> Scene:
    scene = Scene()
    for zone in "abc":
        for number in range(replicas):
            spot = zone != "a" or number >= replicas // 3
            scene.node(f"{zone}{number}", labels={"karpenter.sh/capacity-type": "spot"} if spot else {})
    scene.deployment("web", {f"a{number}": 1 for number in range(replicas)})
    return scene


def full_quota(workloads: int) -> Scene:
    scene, pods = own_budgets(workloads), {"pods": 3 * workloads}
    scene.add(make.named("v1", "ResourceQuota", "team", "shop", status={"hard": pods, "used": pods}))
    return scene


def pending_nowhere(pods: int) -> Scene:
    scene = _with_workloads(pods // 10)
    scene.stateful_set("db", {"": pods}, cpu="64")
    _label_by_name(scene.pods("db"))
    return scene


def pending_spread(pods: int) -> Scene:
    scene = _with_workloads(pods // 10)
    scene.deployment("web", {"": pods}, cpu="10m", topologySpreadConstraints=[_hard_spread("web")])
    return scene


def own_budgets(workloads: int) -> Scene:
    scene = _with_workloads(workloads)
    for number in range(workloads):
        scene.budget(f"app-{number}", f"app-{number}", 1)
    return scene


def one_deployment(replicas: int, when="DoNotSchedule") -> Scene:
    scene = _scene(replicas // 3)
    nodes = replicas // 30
    placed = {f"a-{number}": replicas // nodes for number in range(nodes)}
    scene.deployment(
        "web", placed, cpu="10m", topologySpreadConstraints=[objects.spread("web", ZONE, when=when)]
    )
    return scene


def one_soft_deployment(replicas: int) -> Scene:
    """In a cluster of two architectures."""
    scene = one_deployment(replicas, when="ScheduleAnyway")
    scene.node("a-arm", labels={"kubernetes.io/arch": "arm64"})
    return scene


def one_rule_for_all(workloads: int) -> Scene:
    """Each prefers the nodes that have few pods of its whole tier."""
    scene, tier = _scene(workloads), {"tier": "web"}
    rule = objects.spread("", HOSTNAME) | {"labelSelector": {"matchLabels": tier}}
    for number in range(workloads):
        placed = _stacked(number, workloads)
        scene.deployment(f"app-{number}", placed, cpu="100m", labels=tier, topologySpreadConstraints=[rule])
    return scene


def independent_terms(workloads: int) -> Scene:
    """Each must be in a zone that has a pod of one Deployment, by a term that podspread enforces."""
    scene = _scene(workloads)
    scene.deployment("cache", dict.fromkeys(_node_names(scene), 1))
    near, asked = make.affinity(near=[make.term("cache")]), {names.AFFINITY_TERMS: "independent"}
    preferred = [{"weight": 100, "podAffinityTerm": make.term("cache")}]
    for number in range(workloads):
        scene.deployment(
            f"app-{number}", _stacked(number, workloads), cpu="100m", affinity=near, annotations=asked
        )
        for pod in scene.objects[-4:-1]:
            pod["metadata"]["annotations"][names.APPLIED] = (
                '{"version":1,"policy":"default","independent":[0]}'
            )
            pod["spec"]["affinity"] = {
                "podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}
            }
    return scene


def hosts_apart(workloads: int) -> Scene:
    """As one Helm release labels them: the selector's first label is the same for all."""
    scene = _scene(workloads)
    for number in range(workloads):
        labels = {"a.example.com/release": "prod", "app": f"app-{number}"}
        apart = make.affinity(apart=[{"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": labels}}])
        scene.deployment(labels["app"], _stacked(number, workloads), labels=labels, affinity=apart)
    return scene


def one_deployment_apart(replicas: int) -> Scene:
    scene = Scene(*(f"{zone}-{number}" for zone in "abc" for number in range(replicas)))
    placed = {f"a-{number}": 1 for number in range(replicas)}
    scene.deployment("web", placed, affinity=make.affinity(apart=[make.term("web", HOSTNAME)]))
    return scene


def pending_apart(pods: int) -> Scene:
    """Each needs a node to itself, and there are nodes for three in ten."""
    scene = _with_workloads(pods)
    scene.stateful_set("db", {"": pods}, affinity=make.affinity(apart=[make.term("db", HOSTNAME)]))
    _label_by_name(scene.pods("db"))
    return scene


def pending_jobs(pods: int) -> Scene:
    """Each asks for a little less than the one before."""
    scene = _with_workloads(pods // 10)
    for number in range(pods):
        scene.pod(f"job-{number}", "", cpu=f"{64_000 - number}m")
    return scene


def zonal_volumes(workloads: int) -> Scene:
    """All three replicas are on one node, so they can move within their zone."""
    scene = _scene(workloads)
    scene.objects += [make.csi_node(name, 100) for name in _node_names(scene)]
    for number in range(workloads):
        scene.stateful_set(f"db-{number}", {f"a-{number % _nodes_a_zone(workloads)}": 3}, cpu="100m")
        for pod in scene.objects[-4:-1]:
            claim = f"data-{pod['metadata']['name']}"
            pod["spec"]["volumes"] = make.mounts(claim)
            scene.objects += make.disk(claim, "shop", nodes=make.in_zones("a"))
    return scene


def own_services(workloads: int) -> Scene:
    """One Service in ten selects a revision, as in a canary release."""
    scene = _with_workloads(workloads)
    for number in range(workloads):
        name = f"app-{number}"
        selector = {"app": name} | ({} if number % 10 else {"pod-template-hash": "h1"})
        scene.add(make.named("v1", "Service", name, "shop", spec={"selector": selector}))
        spec = {"podSelector": {"matchLabels": {"app": name}}}
        scene.add(make.named("networking.k8s.io/v1", "NetworkPolicy", name, "shop", spec=spec))
    return scene


def cordoned(workloads: int) -> Scene:
    scene = _with_workloads(workloads)
    for number in range(0, _nodes_a_zone(workloads), 2):
        scene.cordon(f"a-{number}", since=60)
    return scene


def one_evacuated(replicas: int) -> Scene:
    scene = one_deployment(replicas)
    for number in range(0, replicas // 30, 2):
        scene.cordon(f"a-{number}", since=60)
    return scene


def full_zones(workloads: int) -> Scene:
    return _full_but_for_zone_a(_with_workloads(workloads))


def one_in_full_zones(replicas: int) -> Scene:
    return _full_but_for_zone_a(one_soft_deployment(replicas))


def _full_but_for_zone_a(scene: Scene) -> Scene:
    for name in _node_names(scene):
        if name[0] != "a":
            for number in range(16):
                scene.pod(f"filler-{name}-{number}", name, cpu="1")
    return scene


def many_zones(workloads: int) -> Scene:
    """A zone for every ten workloads, of three nodes each."""
    scene, zones = Scene(), workloads // 10
    for number in range(3 * zones):
        scene.node(f"node-{number}", zone=f"zone-{number // 3}")
    for number in range(workloads):
        scene.deployment(f"app-{number}", {f"node-{3 * (number % zones) + at}": 1 for at in range(3)})
    return scene


def beside_a_cache(workloads: int) -> Scene:
    """All workloads must be in a zone that has a pod of one Deployment, which has one on every node."""
    scene = _scene(workloads)
    scene.deployment("cache", dict.fromkeys(_node_names(scene), 1))
    near = make.affinity(near=[make.term("cache")])
    for number in range(workloads):
        scene.deployment(f"app-{number}", _stacked(number, workloads), cpu="100m", affinity=near)
    return scene


def even_pairs(workloads: int) -> Scene:
    """Each is at 1/1/0, and every other one is protected."""
    scene = _scene(workloads)
    for number in range(workloads):
        placed = {f"{zone}-{number % _nodes_a_zone(workloads)}": 1 for zone in "ab"}
        scene.deployment(
            f"app-{number}",
            placed,
            cpu="100m",
            annotations={names.DO_NOT_EVICT: str(number % 2 == 0).lower()},
        )
    return scene


def plain(workloads: int) -> Scene:
    return _with_workloads(workloads)


def own_policies(workloads: int) -> dict:
    def policy(app: str) -> dict:
        return {
            "spread": TIGHT,
            "match": [{"namespace": "shop", "podSelector": {"matchLabels": {"app": app}}}],
        }

    return {f"app-{number}": policy(f"app-{number}") for number in range(workloads)}


class Shape(NamedTuple):
    what: str
    build: Callable[[int], Scene]
    size: int  # The smaller of the two that are compared.
    rebalance: dict = {}  # noqa: RUF012
    policies: Callable[[int], dict] | None = None  # In place of the one policy `default`.
    most: int = 15  # The most that ten times the size may cost.
    balances: bool = False


_SURGE = {"method": "surge"}
SHAPES = [
    Shape("workloads, each in its own namespace, with a namespaceSelector", own_namespaces, 200),
    Shape("workloads, each with its own tainted pool", own_pools, 150),
    Shape("Pending StatefulSet pods that fit nowhere", pending_nowhere, 1000),
    Shape("Pending pods with a hard zone constraint", pending_spread, 300),
    Shape("workloads in one namespace, each with a PDB", own_budgets, 200),
    Shape("replicas of one Deployment with a hard zone constraint", one_deployment, 300),
    Shape("workloads in one namespace, with host anti-affinity", hosts_apart, 200),
    Shape("replicas of one Deployment with host anti-affinity", one_deployment_apart, 150),
    Shape("Pending pods with host anti-affinity", pending_apart, 200),
    Shape("Pending pods of different sizes that fit nowhere", pending_jobs, 1000),
    Shape("StatefulSets with zonal volumes", zonal_volumes, 200, {"protect": {"persistentVolume": False}}),
    Shape("workloads with a Service and a NetworkPolicy, under surge", own_services, 200, _SURGE),
    Shape("replicas of one Deployment, of which only those on spot may move", one_partly_on_spot, 60, _SURGE),
    Shape("workloads with a budget, in a namespace whose quota is full", full_quota, 200, _SURGE),
    Shape("workloads to evacuate", cordoned, 200, _SURGE | {"evacuate": True}),
    Shape("replicas of one Deployment to evacuate", one_evacuated, 300, _SURGE | {"evacuate": True}),
    Shape("workloads that ask for room", full_zones, 200, _SURGE | {"requestRoom": True}),
    Shape(
        "replicas of one Deployment that asks for room", one_in_full_zones, 60, _SURGE | {"requestRoom": True}
    ),
    Shape("workloads, and a tenth as many zones", many_zones, 200),
    Shape("workloads with affinity to one large Deployment", beside_a_cache, 200),
    Shape("workloads with an independent affinity term", independent_terms, 100),
    Shape("workloads that share one soft constraint", one_rule_for_all, 200),
    Shape("replicas of one Deployment with a soft zone constraint", one_soft_deployment, 300),
    Shape("workloads, each matched by its own policy", plain, 100, policies=own_policies, most=12),
    Shape(
        "even pairs that leave a zone empty, with zoneBalance",
        even_pairs,
        200,
        _SURGE,
        most=12,
        balances=True,
    ),
]


def _node_names(scene: Scene) -> list[str]:
    return [each["metadata"]["name"] for each in scene.objects if each["kind"] == "Node"]


def _label_by_name(pods: list[dict]) -> None:
    for pod in pods:
        pod["metadata"]["labels"]["statefulset.kubernetes.io/pod-name"] = pod["metadata"]["name"]


def _scene(workloads: int) -> Scene:
    return Scene(*(f"{zone}-{number}" for zone in "abc" for number in range(_nodes_a_zone(workloads))))


def _with_workloads(workloads: int) -> Scene:
    scene = _scene(workloads)
    for number in range(workloads):
        scene.deployment(f"app-{number}", _stacked(number, workloads), cpu="100m")
    return scene


def _nodes_a_zone(workloads: int) -> int:
    return max(3, workloads // 10)


def _stacked(number: int, workloads: int) -> dict[str, int]:
    return {f"a-{(3 * number + replica) % _nodes_a_zone(workloads)}": 1 for replica in range(3)}


def _hard_spread(app: str) -> dict:
    return objects.spread(app, ZONE, when="DoNotSchedule")
