"""Records what a release offers and stores, by running it on a control plane.

For a new release, check it out, build its .venv, and run this from the root of that checkout:

    PYTHONPATH=. .venv/bin/python PATH/TO/record.py PATH/TO/tests/compatibility/releases/COMMIT

Commit the folder. The tests check every folder under releases/, so keep the earlier ones unchanged.
The keys in secret.json belong to the control plane of that one run, and protect nothing.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import surface

from podspread import policies
from podspread.policies import names
from tests.sandbox import objects
from tests.sandbox.cluster import own_cluster
from tests.sandbox.kubelet import READY_AFTER
from tests.sandbox.release import CHART, PODSPREAD
from tests.sandbox.waiting import wait_for

VALUES = {"policies": {"default": {"rebalance": {"manageDeletionCost": True, "method": "surge"}}}}


def record(cluster, folder: Path) -> None:
    def save(name, value):
        (folder / name).write_text(json.dumps(value, indent=1) + "\n")

    def stored(kind, name):
        return (cluster.api.get(kind, name, "podspread") or {}).get("data", {})

    def state_during_the_second_move():
        state = json.loads(stored("ConfigMap", "podspread-state").get("state.json", "{}"))
        return state.get("histories") and state.get("moves") and state

    def surged_pod():
        pods = cluster.api.list("Pod", "shop")
        return next((pod for pod in pods if names.LEAVING in pod["metadata"].get("annotations", {})), None)

    def history_of_both_moves():
        history = json.loads(stored("ConfigMap", "podspread-history").get("history.json", "{}"))
        return len(history.get("moves", ())) == 2 and history

    cluster.add_nodes("a1", "b1")
    cluster.add_namespace("shop")
    paused = cluster.place(objects.deployment("paused", "shop"), {"a1": 2})
    cluster.annotate(paused, {"podspread.dev/paused": "true"})
    web = cluster.place(objects.deployment("web", "shop", annotations={READY_AFTER: "3"}), {"a1": 4})
    release = cluster.install(VALUES)
    cluster.opt_in("shop")

    save("surged-pod.json", {"apiVersion": "v1", "kind": "Pod"} | wait_for(surged_pod))
    save("state.json", wait_for(state_during_the_second_move))
    scraped = {it: release.pods(it)[0].get("/metrics").data.decode() for it in ("webhook", "reconciler")}
    wait_for(lambda: cluster.by_zone(web) == {"a": 2, "b": 2})
    wait_for(lambda: all("podspread.dev/deletion-cost" in str(pod) for pod in cluster.pods(web)))
    save("history.json", wait_for(history_of_both_moves))
    save("secret.json", stored("Secret", "podspread-tls"))

    maps = [each.get("data", {}) for each in cluster.api.list("ConfigMap", "podspread")]
    [config] = [data["config.yaml"] for data in maps if "config.yaml" in data]
    (folder / "config.yaml").write_text(config)
    (folder / "dump.json").write_bytes(run("dump", "--kubeconfig", cluster.kubeconfig))
    save("plan.json", json.loads(run("plan", "--cluster", folder / "dump.json", "-o", "json")))
    entries = cluster.api.get("MutatingWebhookConfiguration", "podspread")["webhooks"]
    described = {
        "library": surface.library(),
        "commands": surface.commands(),
        "names": surface.labels_and_annotations(),
        "metrics": {component: surface.metrics(text) for component, text in scraped.items()},
        "routes": sorted({entry["clientConfig"]["service"]["path"] for entry in entries}),
        "config": surface.attributes(policies.load_config(config)),
    }
    save("surface.json", described)


def run(*arguments) -> bytes:
    return subprocess.run([PODSPREAD, *arguments], stdout=subprocess.PIPE, check=True).stdout


if __name__ == "__main__":
    destination = Path(sys.argv[1])
    destination.mkdir(parents=True, exist_ok=True)
    shutil.copy(CHART / "values.yaml", destination)
    with own_cluster() as own:
        record(own, destination)
