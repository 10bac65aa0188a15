"""What the tests of surge share: one set of values, and a Deployment that a watch keeps count of."""

from tests.sandbox import objects
from tests.sandbox.waiting import wait_for

LEAVING = "podspread.dev/leaving"

_SPREAD = {
    "zone": {"topologyKey": objects.ZONE, "extraSkew": 0},
    "host": {"topologyKey": objects.HOSTNAME, "extraSkew": 0},
}
_THREE_ZONES = _SPREAD | {"zone": _SPREAD["zone"] | {"domains": ["a", "b", "c"]}}
_STRICT = _SPREAD | {"zone": _SPREAD["zone"] | {"strength": "required"}}
_ROOM = {"method": "surge", "requestRoom": True}
_HARDLY_EVER = {"schedule": "0 0 29 2 *", "duration": "1m"}
VALUES = {
    "policies": {
        "default": {"spread": _SPREAD, "rebalance": {"method": "surge"}},
        "only": {"spread": _SPREAD, "rebalance": {"method": "surgeOnly"}},
        "hasty": {"spread": _SPREAD, "rebalance": {"method": "surge", "moveTimeout": "3s"}},
        "evacuating": {"spread": _SPREAD, "rebalance": _ROOM | {"evacuate": True}},
        "frozen": {"spread": _SPREAD, "rebalance": {"evacuate": True, "windows": [_HARDLY_EVER]}},
        "room": {"spread": _SPREAD, "rebalance": _ROOM},
        "three-zones": {"spread": _THREE_ZONES, "rebalance": _ROOM},
        "strict": {"spread": _STRICT},
        "hasty-room": {"spread": _SPREAD, "rebalance": _ROOM | {"roomTimeout": "5s"}},
    },
    "reconciler": {"maxConcurrentMoves": 50, "maxRoomRequestsPerHour": 1000, "replicas": 1},
    "webhook": {"drainSeconds": 0},
}


class Watched:
    """A Deployment in a scene, by default a pair on a1 with b1 empty. Takes the keywords of a template."""

    def __init__(self, scene, counts=None, *, strategy=None, **template):
        self.scene, self.cluster = scene, scene.cluster
        body = scene.deployment(terminationGracePeriodSeconds=0, **template)
        body["spec"]["strategy"] = strategy
        self.workload = scene.place(body, counts or {"a1": 2, "b1": 0})
        self.replicas = self.workload["spec"]["replicas"]
        self.before = self.identities()
        self.availability = self.cluster.record_availability(self.workload)

    def pods(self) -> list[dict]:
        return self.cluster.pods(self.workload)

    def identities(self) -> dict:
        """Each pod's labels, owners and annotations, by its name."""
        keys = ("labels", "ownerReferences", "annotations")
        return {it["metadata"]["name"]: [it["metadata"].get(key) for key in keys] for it in self.pods()}

    def newcomers(self) -> list[dict]:
        return [pod for pod in self.pods() if pod["metadata"]["name"] not in self.before]

    def stall(self, policy="default") -> tuple[dict, dict]:
        """Start a move whose replacement does not turn Ready. Returns the old pod and the new one."""
        self.cluster.kubelet.delay(self.scene.name, ready_after="never")
        self.scene.start(policy)
        [new] = wait_for(lambda: [it for it in self.newcomers() if has_been_tried(it)], "a replacement")
        # Like a real pod, one that is made during a rollback is not Ready before the old one is back.
        self.cluster.kubelet.delay(self.scene.name, ready_after=3)
        [old] = filter(is_out, self.pods())
        return old, new

    def check_untouched(self) -> None:
        """It ends with the same pods as before, and none was ever down."""
        wait_for(lambda: self.identities() == self.before, "the same pods as before")
        assert not set(self.scene.evictions()) & self.before.keys()
        assert self.availability.minimum == self.replicas

    def check_moved(self, zones: dict[str, int], *reasons: str, evictions: int) -> None:
        self.scene.ends(self.workload, zones, *reasons, evictions=evictions)
        assert (self.availability.minimum, self.availability.maximum) == (self.replicas, self.replicas + 1)
        assert not any(map(is_out, self.pods()))


def is_out(pod: dict) -> bool:
    """Whether the pod has any of the marks of one that was taken out of its ReplicaSet."""
    metadata = pod["metadata"]
    return (
        LEAVING in metadata.get("annotations", {})
        or metadata["labels"]["pod-template-hash"].endswith("-leaving")
        or [owner["kind"] for owner in metadata.get("ownerReferences", [])] != ["ReplicaSet"]
    )


def has_been_tried(pod: dict) -> bool:
    return pod["status"]["phase"] == "Running" or objects.is_unschedulable(pod)


def full_zone(scene, **template) -> Watched:
    """A pair on a1, while zone b has no room."""
    web = Watched(scene, **template)
    scene.fill("b1", 16)
    return web
