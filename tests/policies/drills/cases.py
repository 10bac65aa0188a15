"""Seeded pools of nodes with workloads of many kinds, to lose a zone of: in memory, or on a control plane.

A case has a namespace, zones and nodes of its own, so many can share a cluster.
"""

from collections import Counter
from dataclasses import dataclass
from random import Random

from tests import builders as make
from tests.policies.scenes import Scene
from tests.sandbox import objects
from tests.sandbox.objects import HOSTNAME, POLICY, ZONE

UNREACHABLE = "node.kubernetes.io/unreachable"
PRIORITIES = {"urgent": 1000}
POLICIES = {
    "zones": {"spread": {"zone": {"topologyKey": ZONE, "strength": "required"}}},
    "hosts": {
        "spread": {"host": {"topologyKey": HOSTNAME, "strength": "required", "method": "antiAffinity"}}
    },
}
_DEDICATED = objects.taint("dedicated")
_SHAPES = {  # And how often each comes.
    "plain": 5,
    "soft": 2,
    "zones": 3,
    "zones-honor": 2,
    "min-domains": 1,
    "hosts": 1,
    "zones-and-hosts": 1,
    "apart": 2,
    "zones-apart": 1,
    "near": 1,
    "avoids": 1,
    "port": 1,
    "one-zone": 1,
    "dedicated": 1,
    "huge": 1,
    "urgent": 1,
    "forever": 1,
    "admitted": 2,
    "ordered": 2,
    "parallel": 1,
    "bare": 1,
}


@dataclass
class Workload:
    manifest: dict
    nodes: list[str]  # In order of ordinal.
    min_available: int | None  # Its PodDisruptionBudget's.

    @property
    def name(self) -> str:
        return self.manifest["metadata"]["name"]

    @property
    def kind(self) -> str:
        return self.manifest["kind"]

    @property
    def template(self) -> dict:
        return self.manifest if self.kind == "Pod" else self.manifest["spec"]["template"]


class Case:
    """With `toleration`, pods are evicted from an unreachable node after so many seconds."""

    def __init__(self, seed: int, *, toleration: int = 300):
        self.name, self._random, self._toleration = f"s{seed}", Random(seed), toleration
        self.zones = [f"{self.name}-{letter}" for letter in "abcd"[: self._random.choice([2, 3, 3, 3, 3, 4])]]
        self.lost_zone = self._random.choice(self.zones)
        self.nodes, self.storage, self.workloads = {}, [], []
        self._free = Counter()
        for zone in self.zones:
            for number in range(self._random.choice([1, 2, 2, 3])):
                self._add_node(f"{zone}{number}", zone)
        for shape in self._random.choices(
            list(_SHAPES), list(_SHAPES.values()), k=self._random.randint(5, 9)
        ):
            self._add_workload(f"{shape}-{len(self.workloads)}x", shape)

    def label(self, node: str, key: str) -> str | None:
        return self.nodes[node]["metadata"]["labels"].get(key)

    def nodes_in(self, zone: str) -> list[str]:
        return [name for name in self.nodes if self.label(name, ZONE) == zone]

    def budgets(self) -> list[dict]:
        guarded = (each for each in self.workloads if each.min_available is not None)
        return [objects.budget(it.name, self.name, minAvailable=it.min_available) for it in guarded]

    def scene(self) -> Scene:
        """The case as Kubernetes would store it."""
        scene = Scene()
        scene.objects = [objects.namespace(self.name), *self.nodes.values(), *self.storage]
        scene.objects += [make.csi_node(name, None) for name in self.nodes]
        for number, each in enumerate(self.workloads):
            if each.kind == "Pod":
                scene.pod(each.name, each.nodes[0], self.name)["spec"] |= each.template["spec"]
            elif each.kind == "Deployment":
                scene.revision(scene.add(each.manifest), f"h{number}", Counter(each.nodes))
            else:
                scene.controller(each.manifest, Counter(each.nodes))
            for pod in scene.pods(each.name) if "volumeClaimTemplates" in each.manifest["spec"] else ():
                pod["spec"]["volumes"] = make.mounts(f"data-{pod['metadata']['name']}")
            if each.min_available is not None:
                status = {"disruptionsAllowed": len(each.nodes) - each.min_available}
                scene.add(objects.budget(each.name, self.name) | {"status": status})
        return scene

    def _add_node(self, name: str, zone: str) -> None:
        dedicated, cpu = self._random.random() < 0.1, self._random.choice([4, 8, 8])
        options = {"labels": {"pool": self.name}, "taints": [_DEDICATED] * dedicated}
        self.nodes[name] = objects.node(name, zone=zone, cpu=cpu, **options)
        self._free[name] = cpu * 1000

    def _add_workload(self, name: str, shape: str) -> None:
        random = self._random
        cpu = random.choice([3500, 5000] if shape == "huge" else [100, 250, 250, 500, 1000])
        spec = self._rules(name, shape)
        spec["nodeSelector"] = spec.get("nodeSelector", {}) | {"pool": self.name}
        limited = {"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute"}
        limited |= {} if shape == "forever" else {"tolerationSeconds": self._toleration}
        spec["tolerations"] = [*spec.get("tolerations", ()), limited]
        count = 1 if shape == "bare" else random.randint(1, 3) if shape == "huge" else random.randint(1, 7)
        if not (nodes := self._place(count, cpu, spec, exclusive=shape in ("apart", "port"))):
            return
        kinds = {"bare": objects.pod, "ordered": objects.stateful_set, "parallel": objects.stateful_set}
        manifest = kinds.get(shape, objects.deployment)(name, self.name, cpu=f"{cpu}m", **spec)
        guarded = shape != "bare" and random.random() < 0.4
        workload = Workload(manifest, nodes, random.randint(1, len(nodes)) if guarded else None)
        if shape == "port":
            workload.template["spec"]["containers"][0]["ports"] = [make.host_port(8000 + len(self.workloads))]
        if shape != "bare":
            manifest["spec"]["replicas"] = len(nodes)
        if workload.kind == "StatefulSet":
            self._add_state(workload, parallel=shape == "parallel")
        self.workloads.append(workload)

    def _rules(self, name: str, shape: str) -> dict:
        random = self._random
        other = random.choice(self.workloads).name if self.workloads else name

        def hard(key, **fields):
            return objects.spread(name, key, when="DoNotSchedule", max_skew=random.choice([1, 1, 2])) | fields

        honor = {"nodeTaintsPolicy": "Honor"}
        constraints = {
            "soft": [objects.spread(name, ZONE), objects.spread(name, HOSTNAME)],
            "zones": [hard(ZONE)],
            "zones-honor": [hard(ZONE, **honor)],
            "min-domains": [hard(ZONE, minDomains=len(self.zones), **honor)],
            "hosts": [hard(HOSTNAME, **random.choice([{}, honor]))],
            "zones-and-hosts": [hard(ZONE, **honor), hard(HOSTNAME, **honor)],
        }
        if shape in constraints:
            return {"topologySpreadConstraints": constraints[shape]}
        own_host = {"affinity": make.affinity(apart=[make.term(name, HOSTNAME)])}
        return {
            "apart": own_host,
            "zones-apart": {"affinity": make.affinity(apart=[make.term(name, ZONE)])},
            "near": {"affinity": make.affinity(near=[make.term(other, random.choice([ZONE, HOSTNAME]))])},
            "avoids": {"affinity": make.affinity(apart=[make.term(other, HOSTNAME)])},
            "one-zone": {"nodeSelector": {ZONE: random.choice(self.zones)}},
            "dedicated": {"tolerations": [_DEDICATED]},
            "urgent": {"priorityClassName": "urgent", "priority": PRIORITIES["urgent"]},
            "admitted": {"labels": {POLICY: random.choice(list(POLICIES))}},
            "ordered": random.choice([{}, own_host]),
        }.get(shape, {})

    def _place(self, count: int, cpu: int, spec: dict, *, exclusive: bool) -> list[str]:
        """Evenly over zones for half of the workloads, and anyhow for the rest."""
        even, placed = self._random.random() < 0.5, []
        usable = [
            name
            for name, node in self.nodes.items()
            if spec["nodeSelector"].items() <= node["metadata"]["labels"].items()
            and all(taint in spec["tolerations"] for taint in node["spec"]["taints"])
        ]
        for _ in range(count):
            roomy = [it for it in usable if self._free[it] >= cpu and not (exclusive and it in placed)]
            self._random.shuffle(roomy)
            zones = Counter(self.label(each, ZONE) for each in placed)
            if roomy:
                placed.append(min(roomy, key=lambda it: zones[self.label(it, ZONE)] * even))
                self._free[placed[-1]] -= cpu
        return list(Counter(placed).elements())

    def _add_state(self, workload: Workload, *, parallel: bool) -> None:
        spec = workload.manifest["spec"]
        spec["podManagementPolicy"] = "Parallel" if parallel else "OrderedReady"
        if self._random.random() < 0.3:
            return
        claim = make.volume_claim("data", bound=False)
        spec["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim["spec"]}]
        for ordinal, node in enumerate(workload.nodes):
            zonal = make.in_zones(self.label(node, ZONE)) if self._random.random() < 0.6 else None
            volume, claim = make.disk(f"data-{workload.name}-{ordinal}", self.name, nodes=zonal)
            name = f"{self.name}-{volume['metadata']['name']}"  # Volumes have no namespace.
            volume["metadata"]["name"] = volume["spec"]["csi"]["volumeHandle"] = name
            claim["spec"]["volumeName"] = name
            self.storage += [volume, claim]
