"""Three zones with seven spot nodes in ten, an autoscaler, and a workload for each kind of floor."""

import json
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import count
from typing import NamedTuple

from tests.e2e.moves.scenes import Stage
from tests.e2e.spot.apps import App, Floor
from tests.sandbox import objects
from tests.sandbox.autoscaler import Autoscaler
from tests.sandbox.cluster import Cluster
from tests.sandbox.provisioning import CAPACITY_LABELS, is_spot, name_of
from tests.sandbox.release import Release
from tests.sandbox.waiting import reporting, wait_for
from tests.webhook.cli.running import podspread

NAMESPACE, CPUS = "shop", 8
SPOT_NODES = ["as1", "as2", "as3", "bs4", "bs5", "cs6", "cs7"]
_ANNOTATION = "podspread.dev/min-on-demand"
_SPREAD = {
    "zone": {"topologyKey": objects.ZONE, "extraSkew": 0},
    "host": {"topologyKey": objects.HOSTNAME, "extraSkew": 0},
}
VALUES = {
    "policies": {
        "default": {"spread": _SPREAD},
        "two": {"spread": _SPREAD, "spot": {"minOnDemand": 2}},
        "share": {"spread": _SPREAD, "spot": {"minOnDemand": "30%"}},
        "room": {"spread": _SPREAD, "spot": {"minOnDemand": 1}, "rebalance": {"requestRoom": True}},
        "evicting": {"spread": _SPREAD, "spot": {"minOnDemand": 1}, "rebalance": {"method": "evict"}},
        "back": {"spread": _SPREAD, "spot": {"minOnDemand": 1, "moveBack": True}},
    },
    "reconciler": {"maxMovesPerHour": 10_000, "maxRoomRequestsPerHour": 1000, "replicas": 1},
    "webhook": {"drainSeconds": 0, "replicas": 1},
}


class Survivors(NamedTuple):
    foretold: int
    serving: int


class Fleet:
    """A context manager. A node's name starts with its zone, and then `s` for spot or `o` for on demand."""

    def __init__(self, cluster: Cluster, release: Release, provider: str, *, timeout=90):
        self.cluster, self.stage, self._timeout = cluster, Stage(cluster, release), timeout
        self._labels = dict(zip("so", CAPACITY_LABELS[provider], strict=True))
        groups = [self._node(f"{zone}{kind}-new") for kind in "os" for zone in "abc"]
        self.autoscaler = Autoscaler(cluster.api, NAMESPACE, groups)
        self.apps: dict[str, App] = {}
        self._stack, self._numbers = ExitStack(), count(1)

    def __enter__(self):
        self.cluster.add_namespace(NAMESPACE, policy="default")
        self.add_spot_nodes(name[0] for name in SPOT_NODES)
        for name in ("ao", "bo", "co"):
            self.cluster.create(self._node(name))
            # These make the spot nodes the scheduler's first choice.
            self.cluster.create(objects.pod(f"busy-{name}", NAMESPACE, nodeName=name, cpu=2))
        self._stack.enter_context(self.autoscaler)
        self._stack.enter_context(reporting(self._describe))
        return self

    def __exit__(self, *_):
        self._stack.close()

    def add_spot_nodes(self, zones: Iterable[str]) -> list[str]:
        """They say that they have long been Ready, or `moveBack` would wait a quarter of an hour."""
        return [name_of(self.cluster.create(self._node(f"{it}s{next(self._numbers)}"))) for it in zones]

    def deploy(self, name, nodes, floor: Floor, *, policy="default", annotation=None, cpu="250m") -> App:
        """With one replica on each of these nodes."""
        body = objects.deployment(
            name, NAMESPACE, replicas=len(nodes), cpu=cpu, terminationGracePeriodSeconds=0
        )
        body["spec"]["template"]["metadata"]["labels"][objects.POLICY] = policy
        body["spec"]["strategy"] = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
        body["metadata"]["annotations"] = {"podspread.dev/paused": "true", _ANNOTATION: annotation}
        if not annotation:
            del body["metadata"]["annotations"][_ANNOTATION]
        workload = self.cluster.place(body, dict.fromkeys(nodes, 1))
        self.apps[name] = App(self.cluster, workload, floor, self.autoscaler.disrupted, self._stack)
        self.cluster.annotate(workload, {"podspread.dev/paused": None})
        return self.apps[name]

    def deploy_every_kind_of_floor(self) -> None:
        """All on spot. A replica of `large` needs a node to itself, and no on-demand node is empty."""
        self.deploy("large", ["as3", "bs5"], Floor(1), policy="room", cpu=CPUS)
        self.deploy("two", ["as1", "bs4", "cs6"], Floor(2), policy="two")
        self.deploy("share", ["as1", "as2", "bs4", "cs7"], Floor(percent=30), policy="share")
        self.deploy("annotated", ["as2", "bs4", "cs6"], Floor(percent=50), annotation="50%")
        self.deploy("lone", ["cs7"], Floor(1), annotation="1")

    def nodes(self) -> dict[str, bool]:
        """Whether each is spot."""
        nodes = self.cluster.api.list("Node", labels=objects.ZONE)
        return {name_of(node): is_spot(node) for node in nodes}

    def on_demand(self, app: App) -> int:
        nodes = self.nodes()
        return sum(nodes.get(node) is False for node in app.nodes())

    def rest(self) -> None:
        """Wait until every floor is met, and neither podspread nor the autoscaler has more to do."""
        wait_for(self._is_at_rest, "every floor to be met, and the moves to end", timeout=self._timeout)

    def lose_all_spot(self) -> dict[str, Survivors]:
        """Ask `drill`, and then do it. The scheduler is held, so that no replacement hides a loss."""
        asked = ["--lose", "spot", "-o", "json", "--kubeconfig", self.cluster.kubeconfig]
        [failure] = json.loads(podspread("drill", *asked).stdout)["failures"]
        foretold = {each["name"]: each["surviving"] for each in failure["workloads"]}
        with self.cluster.control_plane.scheduler_paused():
            self.autoscaler.reclaim(*(name for name, spot in self.nodes().items() if spot))
            wait_for(
                lambda: not any(it.endpoints.ready & self.autoscaler.disrupted for it in self.apps.values())
            )
            return {
                name: Survivors(foretold.get(name, app.replicas), len(app.endpoints.ready))
                for name, app in self.apps.items()
            }

    def our_dips(self) -> list[str]:
        return [dip for app in self.apps.values() for dip in app.our_dips]

    def moves(self) -> int:
        return sum(app.moves() for app in self.apps.values())

    def _is_at_rest(self) -> bool:
        """A plan costs most, so it is asked for last."""
        self._check_still()
        moves = self.moves()
        assert not [key for key, each in self.stage.plan().items() if each["moves"]]
        self._check_still()
        return self.moves() == moves

    def _check_still(self) -> None:
        assert not self.stage.ledger().get("moves"), "a move is under way"
        assert self.autoscaler.is_idle, "the autoscaler is at work"
        for app in self.apps.values():
            assert app.is_whole(), f"{app.name} is not whole"
            assert self.on_demand(app) >= app.floor, f"{app.name} is below its floor"

    def _node(self, name: str) -> dict:
        node = objects.node(name, labels=self._labels[name[1]], cpu=CPUS)
        node["status"]["conditions"][0]["lastTransitionTime"] = "2020-01-01T00:00:00Z"
        return node

    def _describe(self) -> str:
        blocked = [
            f"  {name}: {it['blocked']}" for (_, name), it in self.stage.plan().items() if it["blocked"]
        ]
        return "\n".join([f"Nodes: {' '.join(self.nodes())}", "Blocked:", *blocked])
