"""A move for the floor, stopped at the moment when its ReplicaSet is about to create the replacement."""

from contextlib import contextmanager

from tests.e2e.moves.scenes import Scene, applied
from tests.e2e.moves.surging import Watched, is_out
from tests.sandbox import objects
from tests.sandbox.provisioning import CAPACITY_LABELS
from tests.sandbox.waiting import wait_for

SPOT, _ = CAPACITY_LABELS["gke"]


class OnSpot(Watched):
    """A lone replica on the spot node `as`, beside the on-demand node `ao`."""

    def __init__(self, scene: Scene, **template):
        scene.add_nodes("as", labels=SPOT)
        scene.add_nodes("ao")
        super().__init__(scene, {"as": 1}, **template)
        self.cluster.annotate(self.workload, {"podspread.dev/min-on-demand": "1"})

    def pinned(self) -> list[dict]:
        return [pod for pod in self.pods() if applied(pod).get("steered", {}).get("pinned")]

    def pinned_out(self) -> int:
        """How many pinned pods the scheduler has found no node."""
        return sum(map(objects.is_unschedulable, self.pinned()))

    def is_detached(self) -> bool:
        return (self.scene.move_of(self.workload) or {}).get("phase") == "detached"

    def check_whole(self) -> None:
        self.cluster.wait_until_whole(self.workload)
        wait_for(lambda: not any(map(is_out, self.pods())), "the old pod to be put back, or gone")
        assert self.availability.minimum == 1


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
