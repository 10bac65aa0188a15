"""Clusters with spot nodes. A node's name gives its zone, and whether it is spot: `as1` is, `ao1` is not."""

from podspread.policies import names
from tests.policies.scenes import Scene, config

CAPACITY = "karpenter.sh/capacity-type"
SPOT = {CAPACITY: "spot"}


def is_spot(node):
    return node[1] == "s"


def mixed(*nodes, full=()):
    """As on GKE, the on-demand nodes have no label."""
    scene = Scene()
    for name in nodes:
        scene.node(name, labels=SPOT if is_spot(name) else {})
    for name in full:
        scene.pod(f"filler-{name}", name, "elsewhere", cpu="16")
    return scene


def spot_config(floor=0, *, back=False, top=None, spread=None, siblings=(), **rebalance):
    policy = {"spot": {"minOnDemand": floor, "moveBack": back}} | ({"spread": spread} if spread else {})
    return config(top, rebalance={"method": "auto"} | rebalance, siblingLabels=list(siblings), **policy)


def expression(operator, *values, key=CAPACITY):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def requiring(*terms):
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": list(terms)}}
    return {"affinity": {"nodeAffinity": required}}


def preferring(term):
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": term}]}
    return {"affinity": {"nodeAffinity": preferred}}


def pin(pod):
    """As admission leaves the replacement of a move for the floor."""
    steered = '{"version":1,"policy":"default","steered":{"move":"m","terms":[],"pinned":true}}'
    ours = [
        {"key": names.NARROWED, "operator": "DoesNotExist"},
        *expression("NotIn", "spot")["matchExpressions"],
    ]
    pod["metadata"]["annotations"][names.APPLIED] = steered
    pod["spec"] |= requiring({"matchExpressions": ours})


def routes(workload):
    return [(move["from"], move["to"] or move["room"]) for move in workload["moves"]]
