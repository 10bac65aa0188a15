"""Workloads below their floor, and a way to stop a move just before its replacement is created."""

from contextlib import contextmanager

from tests.e2e.moves.scenes import Scene, applied
from tests.e2e.moves.surging import Watched, is_out
from tests.sandbox import objects
from tests.sandbox.provisioning import CAPACITY_LABELS
from tests.sandbox.waiting import wait_for

SPOT, _ = CAPACITY_LABELS["gke"]
_REQUIRED = {"topologyKey": objects.ZONE, "whenUnsatisfiable": "DoNotSchedule"}


class OnSpot(Watched):
    """A lone replica on the spot node `as`, beside the on-demand node `ao`."""

    def __init__(self, scene: Scene, **template):
        scene.add_nodes("as", labels=SPOT)
        scene.add_nodes("ao")
        super().__init__(scene, {"as": 1}, **template)
        self.cluster.annotate(self.workload, {"podspread.dev/min-on-demand": "1"})

    def pinned(self) -> list[dict]:
        return list(filter(is_pinned, self.pods()))

    def pinned_out(self) -> int:
        """How many pinned pods the scheduler has found no node."""
        return sum(map(objects.is_unschedulable, self.pinned()))

    def is_detached(self) -> bool:
        return (self.scene.move_of(self.workload) or {}).get("phase") == "detached"

    def check_whole(self) -> None:
        self.cluster.wait_until_whole(self.workload)
        wait_for(lambda: not any(map(is_out, self.pods())), "the old pod to be put back, or gone")
        assert self.availability.minimum == 1


class StrictlySpread(Watched):
    """Four replicas on spot in two zones, with a floor of two and a required spread over the zones.

    The constraint is the author's, or else the policy `strict` adds it. Each zone has two on-demand nodes.
    """

    def __init__(self, scene: Scene, *, by_author: bool, full: tuple[str, ...] = ()):
        self.policy = "default" if by_author else "strict"
        on_spot = dict.fromkeys(("as1", "as2", "bs1", "bs2"), 1)
        scene.add_nodes(*on_spot, labels=SPOT)
        scene.add_nodes("ao1", "ao2", "bo1", "bo2")
        for node in full:
            scene.fill(node, 16)
        rule = _REQUIRED | {"maxSkew": 1, "labelSelector": {"matchLabels": {"app": "web"}}}
        super().__init__(scene, on_spot, topologySpreadConstraints=[rule] if by_author else [])
        self.cluster.annotate(self.workload, {"podspread.dev/min-on-demand": "2"})
        scene.open_pool()

    def check_floor(self, pinned_by_zone: list[tuple[str, bool]]) -> None:
        """Two surges have brought these replicas on demand, and no other move was begun."""
        wait_for(lambda: len(self.scene.events("MoveSucceeded")) == 2 or self.scene.events("MoveRolledBack"))
        assert not self.scene.events("MoveRolledBack")
        self.check_moved({"a": 2, "b": 2}, evictions=2)
        new = self.newcomers()
        found = sorted((self.scene.landing(pod)[:2], is_pinned(pod)) for pod in new)
        assert found == [(f"{zone}o", pinned) for zone, pinned in pinned_by_zone]
        for pod in new:
            assert any(_REQUIRED.items() <= it.items() for it in pod["spec"]["topologySpreadConstraints"])


def is_pinned(pod: dict) -> bool:
    return applied(pod).get("steered", {}).get("pinned", False)


@contextmanager
def before_the_replacement(cluster, *webs: OnSpot):
    """In the block, each old pod is out of its ReplicaSet, and no controller runs."""
    for web in webs:
        cluster.wait_until_whole(web.workload)  # Its controller must have seen the annotation.
    with cluster.control_plane.frozen("kube-controller-manager"):
        for web in webs:
            web.scene.start()
        wait_for(lambda: all(web.is_detached() for web in webs), "every old pod to be detached")
        yield
