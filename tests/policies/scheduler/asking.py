"""The two questions that the tables ask: where does a pod fit, and if nowhere, why not."""

from podspread.policies import Snapshot
from podspread.policies.model.decoding.decode import from_dict
from tests.sandbox import objects

NODES = [objects.node(name) for name in ("a1", "a2", "b1", "c1")]
EVERYWHERE = "a1 a2 b1 c1"


def snapshot_of(*others, only=None):
    """Four nodes, which `others` may replace. With `only`, a file that lacks all other absent kinds."""
    snapshot = Snapshot.from_objects([*NODES, *others])
    if only is not None:
        snapshot.know_only(only)
    return snapshot


def fits(pod, *others, only=None):
    return " ".join(snapshot_of(*others, only=only).feasible_nodes(pod))


def why_not(pod, nodes, *others):
    snapshot, pod = snapshot_of(*others), from_dict(pod)
    fit = snapshot.fit(pod, snapshot.nodes.named(nodes.split()))
    assert not fit.nodes
    return snapshot.explain(pod, fit.refusal)


def new(app="web", namespace="default", **options):
    return objects.pod("new", namespace, labels={"app": app} | options.pop("labels", {}), **options)


def running(app, node, namespace="default", *, name="", **options):
    labels = {"app": app} | options.pop("labels", {})
    return objects.pod(name or f"{app}-{node}", namespace, labels=labels, nodeName=node, **options)
