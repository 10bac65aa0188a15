"""A `World` whose reconciler drills, and a way to compare its series with what `drill` prints."""

import json
from types import SimpleNamespace

from prometheus_client.parser import text_string_to_metric_families

from podspread.policies import kinds
from podspread.policies.model.decoding.decode import from_dict
from podspread.webhook.reconciler.drills.driller import Driller
from podspread.webhook.reconciler.drills.source import DrillSource
from tests.sandbox.objects import HOSTNAME, ZONE
from tests.webhook.reconciler.world import World


class DrillingWorld(World):
    def __init__(self, scene, configuration=None):
        super().__init__(scene, configuration)
        controller, self.published = self.process.controller, []
        self.drill_watch = SimpleNamespace(current=True)
        self.source = DrillSource(controller.cache, self.cluster.config)
        self.source.watches = self.drill_watch
        for each in self.cluster.stored.values():
            self._deliver(each, False)
        self.cluster.watchers.insert(0, self._deliver)
        driller = Driller(
            controller._env, self.source, drilled=self.published.append, failed=controller.failed
        )
        controller.metrics.drill = driller.exported
        driller.start()

    def _deliver(self, obj, deleted):
        if obj["kind"] == "Pod":
            self.process.controller.cache.decode(kinds.POD, json.dumps(obj).encode())
        for kind, mirror in self.source.mirrors.items():
            if kind.name == obj["kind"]:
                (mirror.drop if deleted else mirror.put)(from_dict(obj))


def exported_risks(metrics: str) -> set[tuple]:
    labels = {
        "podspread_workload_at_risk": ("namespace", "workload", "loss", "risk"),
        "podspread_cluster_at_risk": ("loss", "reason"),
    }
    samples = (each for family in text_string_to_metric_families(metrics) for each in family.samples)
    return {tuple(it.labels[key] for key in labels[it.name]) for it in samples if it.name in labels}


def risks_in(failures: list[dict]) -> set[tuple]:
    """Of the JSON of `drill`, for a cluster in which no webhook comes back."""
    found = set()
    for failure in failures:
        loss = {ZONE: "zone", HOSTNAME: "node"}.get(failure["topologyKey"], "spot")
        found.update((loss, each["reason"]) for each in failure["cluster"])
        for each in (it for it in failure["workloads"] if it["kind"] != "Job"):
            risks = {
                "down": each["impact"] == "Down",
                "quorum": each["impact"] == "NoQuorum",
                "budget": each["budget"],
                "stuck": each["stuck"],
            }
            found.update((each["namespace"], each["name"], loss, risk) for risk in risks if risks[risk])
    return found
