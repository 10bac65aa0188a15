"""Moves while Deployments scale and roll, nodes drain, pods fail, and podspread is killed and upgraded.

A seed fixes the order of the disturbances, but not their timing. CHAOS_SEEDS="4 5" chooses other seeds. A
disturbance that takes a replica down says so first, so any other loss of an endpoint is podspread's doing.
"""

import os
import random
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from subprocess import CalledProcessError

from tests.bench.chaos_app import SPOT_NODES, App, name_of
from tests.bench.usage import Row
from tests.e2e.faults.scenes import crash
from tests.e2e.moves.scenes import applied
from tests.sandbox import objects
from tests.sandbox.admission_policies import allow_pods, deny_pods
from tests.sandbox.client import ApiError
from tests.sandbox.cluster import Cluster, own_cluster
from tests.sandbox.kubelet import READY_AFTER
from tests.sandbox.waiting import wait_for

DEPLOYMENTS, ROUNDS, MOVE_TIMEOUT = 12, 2, 8
NODES = ["a1", "a2", "b1", "b2", "c1", "c2"]
BUDGETS = (None, 0, 1)
REBALANCE = {"evacuate": True, "settle": "3s", "moveTimeout": f"{MOVE_TIMEOUT}s"}
VALUES = {
    "policies": {"default": {"rebalance": REBALANCE}},
    "reconciler": {"maxMovesPerHour": 100_000},
    "webhook": {"drainSeconds": 1},
}
WITHOUT_SURGE = [{"mode": "mutate"}, {"mode": "observe"}, {"reconciler": {"enabled": False}}]


class Chaos:
    """Each disturbance takes a random generator of its own, so that timing cannot change the later ones."""

    def __init__(self, cluster: Cluster, apps: list[App]):
        self.cluster, self.apps, self.release = cluster, apps, cluster.install(VALUES)
        self.strays: set[str] = set()
        self.unsettled: list[str] = []
        self.disrupted: list[str] = []
        self.in_mid_move = 0

    def disturbances(self) -> list:
        often = [self.scale, self.roll] * 3 + [self.drain, self.slow_down]
        pods = [self.crash_a_replacement, self.fail_an_old_pod, self.roll_back_beside_a_protected_sibling]
        others = [self.annotate, self.deny_pods, self.forbid_costs, self.select_by_hash, self.keep_evicting]
        kills = [self.kill_reconciler, self.kill_webhook]
        return [*often, *pods, *others, *kills, self.lose_ledger, self.upgrade, self.turn_surge_off_and_on]

    def provoke_a_surge(self, dice: random.Random) -> None:
        """Unless one is under way, cordon a node, which is then evacuated."""
        if not self.is_surging():
            self.uncordon()
            self.cluster.cordon(dice.choice(NODES))
        with suppress(TimeoutError):
            wait_for(self.is_surging, timeout=4)

    def scale(self, dice: random.Random) -> None:
        if app := self._steady_app(dice):
            app.scale(dice.randint(1, 6))

    def roll(self, dice: random.Random) -> None:
        if app := self._steady_app(dice):
            app.roll()

    def slow_down(self, dice: random.Random) -> None:
        """The starting pods take longer than a move may."""
        app = self._surging_first(dice)[0]
        for pod in app.siblings(ready=False):
            app.set_ready_after(pod, MOVE_TIMEOUT + 8)

    def crash_a_replacement(self, dice: random.Random) -> None:
        """Just after it turns Ready. A drain may have spent a closed budget on it, so those are left out."""
        for app in self._steady_apps(dice, budgets=(None, 1)):
            if app.is_surging() and (
                starting := [it for it in app.siblings(ready=False) if "steered" in applied(it)]
            ):
                uid = starting[0]["metadata"]["uid"]
                with suppress(TimeoutError, KeyError):  # It is slow, or has been rolled back.
                    wait_for(lambda pods=app.pods.objects, uid=uid: objects.is_ready(pods[uid]), timeout=4)
                    if app.is_surging():
                        app.set_ready_after(app.pods.objects[uid], "never")
                return

    def fail_an_old_pod(self, dice: random.Random) -> None:
        if (app := self._steady_app(dice)) and (old := app.old_pod()):
            app.expect_loss_of(old)
            with suppress(ApiError):  # It is gone.
                failed = {"status": {"phase": "Failed", "conditions": []}}
                self.cluster.api.patch("Pod", name_of(old), failed, app.name, subresource="status")
            time.sleep(2)
            self.cluster.api.delete("Pod", name_of(old), app.name)  # As the pod garbage collector would.

    def roll_back_beside_a_protected_sibling(self, dice: random.Random) -> None:
        for app in self._steady_apps(dice):
            if app.is_surging() and len(siblings := app.siblings(ready=True)) > 1:
                app.expect_loss_of(pod := siblings[0])
                self.cluster.annotate(pod, {"karpenter.sh/do-not-disrupt": "true", READY_AFTER: "never"})
                self.cluster.annotate(app.workload, {"podspread.dev/paused": "true"})
                time.sleep(3)
                if (now := self.cluster.refresh(pod)) and not objects.is_terminating(now):
                    self.cluster.annotate(pod, {"karpenter.sh/do-not-disrupt": None, READY_AFTER: "0"})
                else:
                    self.disrupted.append(name_of(pod))
                self.cluster.annotate(app.workload, {"podspread.dev/paused": None})
                app.expect_recovery()
                return

    def annotate(self, dice: random.Random) -> None:
        app = self._surging_first(dice)[0]
        for _ in range(10):
            self.cluster.annotate(app.workload, {"example.com/synced": str(time.time())})
            time.sleep(0.3)

    def deny_pods(self, dice: random.Random) -> None:
        app = self._surging_first(dice)[0]
        deny_pods(self.cluster, app.name)
        time.sleep(3)
        allow_pods(self.cluster, app.name)

    def forbid_costs(self, dice: random.Random) -> None:
        has_cost = "object.metadata.?annotations[?'controller.kubernetes.io/pod-deletion-cost'].hasValue()"
        deny_pods(self.cluster, self._surging_first(dice)[0].name, when=has_cost)

    def select_by_hash(self, dice: random.Random) -> None:
        """Then it cannot be surged, so an app whose budget would allow an eviction is left out."""
        app = next(it for it in self._surging_first(dice) if it.budget != 1)
        labels = self.cluster.pods(app.workload)[-1]["metadata"]["labels"]
        self.cluster.create(objects.service("by-hash", app.name, selector=labels))
        time.sleep(2)
        self.cluster.api.delete("Service", "by-hash", app.name)

    def keep_evicting(self, dice: random.Random) -> None:
        """While a surge is rolled back under a closed budget."""
        for app in self._steady_apps(dice, budgets=(0,)):
            if siblings := app.siblings(ready=True):
                app.expect_other_nodes()
                self.cluster.annotate(app.workload, {"podspread.dev/paused": "true"})
                name, until = name_of(siblings[0]), time.monotonic() + 2
                eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
                while time.monotonic() < until:
                    with suppress(ApiError):
                        self.cluster.api.call(
                            "POST", self.cluster.api.path("Pod", name, app.name, "eviction"), eviction
                        )
                self.cluster.annotate(app.workload, {"podspread.dev/paused": None})
                return

    def drain(self, dice: random.Random) -> None:
        """kubectl evicts only where a PDB keeps it from taking a replica down. The node stays cordoned."""
        self.uncordon()
        for app in self.apps:
            if app.budget == 0:
                app.expect_other_nodes()
        with suppress(CalledProcessError):  # It timed out.
            self.cluster.kubectl("drain", dice.choice(NODES), "--pod-selector=guarded=True", "--timeout=2s")

    def kill_reconciler(self, _dice) -> None:
        crash(self.cluster, self.release)
        self.release.leader()

    def kill_webhook(self, dice: random.Random) -> None:
        dice.choice(self.release.pods("webhook")).kill()

    def lose_ledger(self, _dice) -> None:
        self.cluster.api.delete("ConfigMap", "podspread-state", self.release.namespace)

    def upgrade(self, dice: random.Random) -> None:
        self.release.upgrade(VALUES, {"antiAffinityNodeLimit": dice.randint(100, 10_000)})

    def turn_surge_off_and_on(self, dice: random.Random) -> None:
        self.release.upgrade(VALUES, dice.choice(WITHOUT_SURGE))
        with suppress(TimeoutError):  # Where a reconciler stays, the next leader puts the pods back.
            wait_for(lambda: not any(app.strays() for app in self.apps), timeout=30)
        self.note_strays()
        self.release.upgrade(VALUES)
        self.release.forget()  # Or the hook's halt would outlast the run.

    def uncordon(self) -> None:
        for node in NODES:
            self.cluster.cordon(node, False)

    def note_strays(self) -> None:
        self.strays.update(name for app in self.apps for name in app.strays())

    def is_surging(self) -> bool:
        return any(map(App.is_surging, self.apps))

    def _surging_first(self, dice: random.Random) -> list[App]:
        return sorted(dice.sample(self.apps, len(self.apps)), key=App.is_surging, reverse=True)

    def _steady_app(self, dice: random.Random) -> App | None:
        return next(self._steady_apps(dice), None)

    def _steady_apps(self, dice: random.Random, budgets=BUDGETS) -> Iterator[App]:
        return (app for app in self._surging_first(dice) if app.budget in budgets and app.is_steady())


def run() -> Iterator[Row]:
    for seed in os.environ.get("CHAOS_SEEDS", "1 2 3").split():
        with own_cluster() as cluster, ExitStack() as watches:
            for node in NODES:
                cluster.add_nodes(
                    node, labels={"karpenter.sh/capacity-type": "spot" if node in SPOT_NODES else "on-demand"}
                )
            apps = [
                App(cluster, f"app{n}", 1 + n // 2, budget=BUDGETS[n % 3], history=n % 2)
                for n in range(DEPLOYMENTS)
            ]
            for app in apps:
                watches.enter_context(app.pods)
            chaos = Chaos(cluster, apps)
            disturbances = _disturb(chaos, random.Random(int(seed)))
            _let_settle(chaos)
            rows = list(_rows(chaos, disturbances))
        yield from (row._replace(what=f"Chaos, seed {seed}: {row.what}") for row in rows)


def _disturb(chaos: Chaos, dice: random.Random) -> int:
    disturbances = chaos.disturbances() * ROUNDS
    dice.shuffle(disturbances)
    for disturbance in disturbances:
        for app in chaos.apps:
            app.count_off_spot()
        chaos.provoke_a_surge(random.Random(dice.random()))
        time.sleep(dice.random() * 2)  # So that it meets each step of a move.
        chaos.in_mid_move += chaos.is_surging()
        disturbance(random.Random(dice.random()))
    return len(disturbances)


def _let_settle(chaos: Chaos) -> None:
    """No pause or hook helps here: the reconciler itself must finish or undo every surge."""
    chaos.uncordon()
    with suppress(TimeoutError):
        wait_for(lambda: all(app.is_steady() and not app.strays() for app in chaos.apps))
        return
    chaos.note_strays()
    chaos.unsettled = [app.name for app in chaos.apps if not app.is_steady()]


def _rows(chaos: Chaos, disturbances: int) -> Iterator[Row]:
    during = f"{chaos.in_mid_move} of {disturbances}"
    yield Row("disturbances during a surge", during, "some", chaos.in_mid_move > 0)
    endings = Counter(it["result"] for it in chaos.release.records("reconciler", event="move ended"))
    ended = ", ".join(f"{count} {result}" for result, count in endings.most_common())
    yield Row("moves that ended", ended, "some succeed", endings["succeeded"] > 0)
    abandoned = chaos.release.records("reconciler", event="move ended", result="abandoned")
    for why, count in Counter(
        re.sub(r"app\d[-\w]*|podspread-\S+", "X", it["message"]) for it in abandoned
    ).most_common():
        yield Row(f"abandoned, as {why}", str(count), "any", True)
    yield _none(
        "times that Ready endpoints were lost", [each for app in chaos.apps for each in app.shortfalls]
    )
    yield from _spot_rows(chaos)
    yield _none("protected pods that were deleted", chaos.disrupted)
    yield _none("stray pods", sorted(chaos.strays))
    yield _none("Deployments with too few or too many pods at the end", chaos.unsettled)
    yield _none(
        "tracebacks", [line[:200] for line in chaos.release.logs().splitlines() if "Traceback" in line]
    )


def _spot_rows(chaos: Chaos) -> Iterator[Row]:
    ours = {it.name for it in chaos.cluster.evictions() if it.user != "admin"}
    moves = {pod: kept for app in chaos.apps for pod, kept in app.kept_off_spot.items() if pod in ours}
    counts = [(app.name, *each) for app in chaos.apps for each in app.spot_counts]
    checked = f"{len(moves)} and {len(counts)}"
    yield Row("moves from on-demand nodes, and counts at rest", checked, "some", bool(moves and counts))
    yield _none("moves from on-demand to spot", [pod for pod, kept in moves.items() if not kept])
    fewer = [f"{name}: {before} to {after}" for name, before, after in counts if after < before]
    yield _none("times that fewer replicas were off spot", fewer)


def _none(what: str, found: list[str]) -> Row:
    return Row(what, "; ".join([str(len(found)), *found[:5]]), "0", not found)
