"""AdmissionReviews as the API server writes them, and what their answers do to a pod."""

import json
import time
from base64 import b64decode

import jsonpatch

from podspread.policies.model import OwnerRef
from podspread.policies.model.steering import Places
from podspread.policies.moves.record import MoveRecord, Newest, Phase
from tests.sandbox import objects

NODES = [objects.node(name) for name in ("a1", "b1", "c1")]
MOVE = MoveRecord(
    id="m1",
    workload=OwnerRef("shop", "Deployment.apps", "web"),
    controller=OwnerRef("shop", "ReplicaSet.apps", "web-abc"),
    generation=1,
    replicas=3,
    pod="web-abc-1",
    uid="1",
    newest=Newest(0, frozenset()),
    source="a1",
    target="c1",
    places=Places(hostnames=("c1",)),
    nominate=False,
    phase=Phase.EVICTED,
    started=0,
    expires=time.time() + 86_400,
)


def replica(name="web", namespace="shop", **options):
    """A ReplicaSet's pod, which has no name yet. Takes the keywords of `objects.template`."""
    pod = objects.pod(name, namespace, **options)
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{name}-abc", "uid": "1"}
    pod["metadata"]["labels"]["pod-template-hash"] = "abc"
    pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    pod["metadata"]["generateName"] = pod["metadata"].pop("name") + "-abc-"
    return pod


def review(pod, **request):
    usual = {
        "uid": "705ab4f5-6393-11e8-b7cc-42010a800002",
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "namespace": "shop",
        "operation": "CREATE",
        "userInfo": {"username": "system:serviceaccount:kube-system:replicaset-controller"},
        "object": pod,
        "oldObject": None,
        "dryRun": False,
    }
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": usual | request}


def patched(pod, answer):
    """The pod as the answer leaves it, once the answer is seen to be one that the API server takes."""
    response = answer["response"]
    assert (answer["kind"], response["allowed"]) == ("AdmissionReview", True)
    assert response.get("patchType") == ("JSONPatch" if "patch" in response else None)
    return jsonpatch.apply_patch(pod, json.loads(b64decode(response.get("patch", "W10="))))
