"""What the tests of surges share."""

from podspread.policies import names
from tests.policies.scenes import config
from tests.webhook.reconciler.fake_cluster import controller_of
from tests.webhook.reconciler.world import World, stacked

NO_RIGHT = 'pods "web" is forbidden: User "podspread" cannot patch resource "pods" in API group ""'


def surging(scene=None, top=None, *, spread=None, **rebalance):
    policy = {"rebalance": {"method": "surge"} | rebalance} | ({"spread": spread} if spread else {})
    return World(scene or stacked(), config(top, **policy))


def is_handover(request):
    """A patch that detaches a pod or puts it back, or its dry run."""
    return request.content_type == "application/json-patch+json"


def is_detach(request):
    return is_handover(request) and names.LEAVING.encode() in request.body and not request.query["dryRun"]


def is_put_back(request):
    return is_handover(request) and names.LEAVING.encode() not in request.body and not request.query["dryRun"]


def leaving(world):
    return [pod for pod in world.cluster.pods() if names.LEAVING in pod["metadata"].get("annotations", {})]


def in_phase(world, phase):
    return lambda: any(move.phase == phase for move in world.cluster.ledger.moves.values())


def identities(world):
    """Each pod with all that a surge changes in it."""
    fields = ("name", "uid", "labels", "ownerReferences", "annotations")
    return [[pod["metadata"].get(field) for field in fields] for pod in world.cluster.pods()]


def check_tidy(world, *, fewest_ready):
    """Every pod is in its ReplicaSet and on a node, and there are as many as the Deployment wants."""
    cluster = world.cluster
    pods = cluster.pods()
    assert len(pods) == cluster.get("Deployment", "web", "shop")["spec"]["replicas"]
    assert all(controller_of(pod)["kind"] == "ReplicaSet" and pod["spec"].get("nodeName") for pod in pods)
    assert not any(names.DELETION_COST in pod["metadata"].get("annotations", {}) for pod in pods)
    assert (leaving(world), dict(cluster.ledger.moves), cluster.fewest_ready["shop", "web"]) == (
        [],
        {},
        fewest_ready,
    )
