"""What the stand-in autoscaler decides, from plain objects. It shares no code with podspread.

It models node selectors, required node affinity, taints, CPU, and a required spread over hosts. Like Cluster
Autoscaler and Karpenter's consolidation, it heeds no preference.
"""

from tests.sandbox import objects

KARPENTER, GKE = "karpenter.sh/capacity-type", "cloud.google.com/gke-spot"
# The labels of a spot node, and of an on-demand node.
CAPACITY_LABELS = {
    "karpenter": ({KARPENTER: "spot"}, {KARPENTER: "on-demand"}),
    "gke": ({GKE: "true"}, {}),
}
EXPENDABLE_BELOW = -10

_OPERATORS = {
    "In": lambda value, values: value in values,
    "NotIn": lambda value, values: value not in values,
    "Exists": lambda value, _: value is not None,
    "DoesNotExist": lambda value, _: value is None,
}


def is_spot(node: dict) -> bool:
    return any(spot.items() <= node["metadata"]["labels"].items() for spot, _ in CAPACITY_LABELS.values())


def wants_a_node(pod: dict) -> bool:
    """A gated pod has another reason than Unschedulable, and a nominated one is taken to have its room."""
    return (
        objects.is_unschedulable(pod)
        and not objects.is_terminating(pod)
        and not pod["status"].get("nominatedNodeName")
        and pod["spec"].get("priority", 0) >= EXPENDABLE_BELOW
    )


def fits(pod: dict, group: dict) -> bool:
    """On a new node of the group. Nobody can know its name or hostname."""
    labels = group["metadata"]["labels"] | {objects.HOSTNAME: "yet to be named"}
    return fits_beside(pod, group | {"metadata": {"labels": labels}}, [])


def fits_beside(pod: dict, node: dict, others: list[dict]) -> bool:
    spec, labels, terms = pod["spec"], node["metadata"]["labels"], objects.required_node_terms(pod)
    return (
        spec.get("nodeSelector", {}).items() <= labels.items()
        and (not terms or any(_meets(labels, term) for term in terms))
        and all(_tolerates(spec, taint) for taint in node["spec"].get("taints", []))
        and not any(_keeps_away_from(pod, other) for other in others)
        and sum(map(cpus_of, [pod, *others])) <= _cpus(node["status"]["allocatable"]["cpu"])
    )


def cpus_of(pod: dict) -> float:
    return sum(_cpus(it["resources"].get("requests", {}).get("cpu", "0")) for it in pod["spec"]["containers"])


class Packing:
    """Nodes with their pods, on which more pods can be tried."""

    def __init__(self, nodes: list[dict], pods: list[dict]):
        self._nodes = list(nodes)
        self._pods = {
            name_of(node): [pod for pod in pods if pod["spec"].get("nodeName") == name_of(node)]
            for node in nodes
        }

    def place(self, pod: dict) -> bool:
        for node in self._nodes:
            if fits_beside(pod, node, self._pods[name_of(node)]):
                self._pods[name_of(node)].append(pod)
                return True
        return False

    def add(self, node: dict, pod: dict) -> None:
        self._nodes.append(node)
        self._pods[name_of(node)] = [pod]


def can_do_without(node: dict, nodes: list[dict], pods: list[dict], groups: list[dict]) -> bool:
    """Whether its pods fit on the other nodes, or on those and a spot node in place of an on-demand one."""
    leaving = [pod for pod in pods if pod["spec"].get("nodeName") == name_of(node)]
    if not all(pod["metadata"].get("ownerReferences") for pod in leaving):
        return False
    others = Packing([each for each in nodes if name_of(each) != name_of(node)], pods)
    left = [pod for pod in leaving if not others.place(pod)]
    cheaper = [group for group in groups if is_spot(group) and not is_spot(node)]
    return not left or any(all(fits(pod, group) for pod in left) for group in cheaper)


def name_of(item: dict) -> str:
    return item["metadata"]["name"]


def _keeps_away_from(pod: dict, other: dict) -> bool:
    return any(
        (rule["topologyKey"], rule["whenUnsatisfiable"]) == (objects.HOSTNAME, "DoNotSchedule")
        and rule["labelSelector"].get("matchLabels", {}).items() <= other["metadata"]["labels"].items()
        for rule in pod["spec"].get("topologySpreadConstraints", [])
    )


def _meets(labels: dict, term: dict) -> bool:
    asked = [(labels.get(it["key"]), it) for it in term.get("matchExpressions", [])]
    asked += [(labels[objects.HOSTNAME], it) for it in term.get("matchFields", [])]
    return all(_OPERATORS[it["operator"]](value, it.get("values", [])) for value, it in asked)


def _tolerates(spec: dict, taint: dict) -> bool:
    return taint["effect"] == "PreferNoSchedule" or any(
        it.get("key", taint["key"]) == taint["key"]
        and it.get("effect", taint["effect"]) == taint["effect"]
        and (it.get("operator") == "Exists" or it.get("value", "") == taint["value"])
        for it in spec.get("tolerations", [])
    )


def _cpus(quantity: str) -> float:
    return float(quantity.removesuffix("m")) / (1000 if quantity.endswith("m") else 1)
