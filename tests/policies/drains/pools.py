"""Seeded pools to drain, in memory or on a control plane: a drill's cases, with budgets of every form."""

from typing import NamedTuple

from podspread import policies
from tests import builders as make
from tests.policies.drills.cases import Case, Workload
from tests.policies.scenes import Scene, ready
from tests.sandbox import objects
from tests.sandbox.kubelet import READY_AFTER
from tests.sandbox.objects import HOSTNAME

REPLACE = ("surge", "in-place", "none")
_BUDGETS = (
    *[None] * 6,
    *[{"maxUnavailable": 1}] * 6,
    {"maxUnavailable": 2},
    {"maxUnavailable": "34%"},
    {"maxUnavailable": 0},
    {"minAvailable": 1},
    {"minAvailable": 2},
    {"minAvailable": "50%"},
    {"minAvailable": "80%"},
)


class Outcome(NamedTuple):
    """What a drain came to. A workload goes by its name."""

    left: dict[str, set[str]]  # The workloads that stayed on each node that hung, in the order of the drains.
    fewest_ready: dict[str, int]


class Pool(Case):
    def __init__(self, seed: int):
        super().__init__(seed)
        random = self._random
        self.replace, self.at_once = REPLACE[seed % 3], random.choice([1, 1, 1, 1, 2])
        some = random.sample(sorted(self.nodes), random.randint(1, min(4, len(self.nodes))))
        everything = sorted(self.nodes) if self.replace != "none" and len(self.nodes) <= 5 else some
        self.drained = sorted(random.choice([some, everything, self.nodes_in(self.lost_zone)]))
        self._budgets, self.never_ready = [], set()
        for each in self.workloads:
            self._vary(each)

    def budgets(self) -> list[dict]:
        return self._budgets

    def successor(self, name: str) -> dict:
        old = self.nodes[name]
        labels = old["metadata"]["labels"] | {HOSTNAME: f"{name}-next"}
        return make.with_metadata(old, name=f"{name}-next", labels=labels)

    def scene(self) -> Scene:
        scene = super().scene()
        scene.objects += self._budgets
        for pod in (pod for name in self.never_ready for pod in scene.pods(name)):
            pod["status"]["conditions"] = ready(False)
        return scene

    def foretell(self, snapshot) -> dict:
        nodes = [f"node={name}" for name in self.drained]
        options = {"nodes": nodes, "replace": self.replace, "at_once": self.at_once}
        return policies.preflight(snapshot, policies.load_config(), **options).to_dict()

    def _vary(self, workload: Workload) -> None:
        random, workload.min_available = self._random, None
        if workload.kind != "Pod" and random.random() < 0.05:
            workload.template["metadata"]["annotations"][READY_AFTER] = "never"
            workload.manifest["spec"] |= (
                {"podManagementPolicy": "Parallel"} if workload.kind != "Deployment" else {}
            )
            self.never_ready.add(workload.name)
        if spec := random.choice(_BUDGETS):
            spec = spec | ({"unhealthyPodEvictionPolicy": "AlwaysAllow"} if random.random() < 0.3 else {})
            self._budgets.append(objects.budget(workload.name, self.name, **spec))
            if random.random() < 0.04:
                self._budgets.append(
                    objects.budget(f"{workload.name}-too", self.name, app=workload.name, **spec)
                )
        if "volumeClaimTemplates" in workload.manifest["spec"] and random.random() < 0.3:
            volumes = [it for it in self.storage[::2] if f"-{workload.name}-" in it["metadata"]["name"]]
            for volume, node in zip(volumes, workload.nodes, strict=True):
                local = make.node_terms(make.expression(HOSTNAME, "In", node))
                volume["spec"]["nodeAffinity"] = {"required": local}


def blocks_of(forecast: dict) -> list[dict]:
    return [each | {"node": node["name"]} for node in forecast["nodes"] for each in node["blocked"]]


def mistakes(forecast: dict, outcome: Outcome, *, by_node: bool) -> list[str]:
    """`by_node`: the nodes were drained one by one in order of name, so each block's node holds too."""
    blocks, found = blocks_of(forecast), []
    # A drain that hangs keeps its node cordoned, so only the first says anything about the forecast.
    for node, names in list(outcome.left.items())[:1]:
        found += [f"{name} hung {node} unforetold" for name in names - {it["name"] for it in blocks}]
    for each in (it for it in blocks if not it["contended"]):
        left = [outcome.left.get(each["node"], ())] if by_node else outcome.left.values()
        if not any(each["name"] in names for names in left):
            found.append(f"{each['name']} did not hang {each['node']}: {each['message']}")
    for each in (it for it in forecast["workloads"] if not it["contended"]):
        if (fewest := outcome.fewest_ready[each["name"]]) < each["fewestReady"]:
            found.append(f"{each['name']} had {fewest} Ready, and not {each['fewestReady']}")
    return found
