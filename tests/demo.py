"""`make demo`: on a real control plane, stack DNS and a workload, install the chart, and watch the repair."""

import subprocess

from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from tests.e2e.main_job import MainJob, Stacked
from tests.e2e.moves.surging import LEAVING
from tests.sandbox import objects
from tests.sandbox.cluster import Cluster, own_cluster
from tests.sandbox.informer import Informer
from tests.sandbox.release import PODSPREAD
from tests.sandbox.tools import tool

NODES = ["a1", "b1", "c1"]

console = Console(highlight=False)


def main() -> None:
    for name in ("etcd", "kube-apiserver", "helm"):
        tool(name)
    say("Starting etcd, kube-apiserver, kube-scheduler and the controllers on loopback.")
    with own_cluster() as cluster:
        play(cluster)


def play(cluster: Cluster) -> MainJob:
    say("The cluster starts with one node, which gets kubeadm's CoreDNS and two Deployments of six.")
    job = MainJob(cluster)
    workloads = [job.dns, job.web, job.unlabelled]
    say("Two more zones join. Kubernetes moves nothing, so one node can still take everything down.")
    show(cluster, workloads)
    say("The namespace shop opts in, and other does not. `podspread plan` works before any install.")
    subprocess.run([PODSPREAD, "plan", "--kubeconfig", cluster.kubeconfig], check=True)
    say(
        "Installing the chart with its defaults, but for `reconciler.settle`, which is shortened to a second."
    )
    with narrating(cluster, job.dns), narrating(cluster, job.web):
        job.install()
        job.wait_until_done()
    say("Repaired, with no replica down. These counts come from the API server, not from podspread.")
    show(cluster, workloads)
    for stacked in workloads:
        console.print(f"  {summary(cluster, stacked)}")
    return job


def narrating(cluster: Cluster, stacked: Stacked) -> Informer:
    """Tells of each change that a watch sees in the pods of the workload's namespace."""
    states = {name_of(pod): state_of(pod) for pod in stacked.pods}

    def tell(pod: dict) -> None:
        if (state := state_of(pod)) and state != states.get(name_of(pod)):
            states[name_of(pod)] = state
            serving = sum(map(objects.is_ready, pods.values()))
            console.print(f"  {state} {name_of(pod)} on {pod['spec']['nodeName']}; {serving} serving")

    pods = Informer(cluster.api, "Pod", stacked.workload["metadata"]["namespace"], changed=tell)
    return pods


def state_of(pod: dict) -> str | None:
    if "nodeName" not in pod["spec"]:
        return None
    if objects.is_terminating(pod):
        return "[yellow]evicted[/] "
    if LEAVING in pod["metadata"].get("annotations", {}):
        return "[cyan]leaving[/] "
    return "[green]ready[/]   " if objects.is_ready(pod) else "starting"


def show(cluster: Cluster, workloads: list[Stacked]) -> None:
    table = Table("", *(f"{node} (zone {node[0]})" for node in NODES), box=None)
    for stacked in workloads:
        counts = cluster.by_node(stacked.workload)
        dot = "[red]●[/]" if len(counts) == 1 else "[green]●[/]"
        table.add_row(
            name_of(stacked.workload), *(" ".join([dot] * counts.get(it, 0)) or "-" for it in NODES)
        )
    console.print(Padding(table, 1, expand=False))


def summary(cluster: Cluster, stacked: Stacked) -> str:
    count = len(cluster.evictions(stacked.workload["metadata"]["namespace"]))
    fewest = f"never fewer than {stacked.availability.minimum} of {len(stacked.pods)} Ready"
    return f"{name_of(stacked.workload)}: {count} eviction{'' if count == 1 else 's'}, {fewest}"


def name_of(item: dict) -> str:
    return "{namespace}/{name}".format(**item["metadata"])


def say(text: str) -> None:
    console.print(f"\n[bold]{text}[/]")


if __name__ == "__main__":
    main()
