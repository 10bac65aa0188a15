"""Whether the installation's own pods run."""

from podspread.policies.kinds import POD
from podspread.webhook.cluster.api import Api, read_as
from podspread.webhook.cluster.objects import PodDetails
from podspread.webhook.cluster.pods.patching import UNFINISHED, FreshPod
from podspread.webhook.installation import COMPONENT_LABEL, Installation
from podspread.webhook.status.health import Health


def check_pods(api: Api, installation: Installation, component: str, health: Health) -> list[FreshPod]:
    """Returns the component's pods, less terminating ones."""
    namespace, pods = installation.namespace, []
    with health.checking(f"whether the {component}'s pods run", needs=f"list pods in {namespace}"):
        labels = f"{installation.selector},{COMPONENT_LABEL}={component}"
        listed = map(FreshPod.of, api.list(POD, namespace=namespace, labels=labels, fields=UNFINISHED))
        pods = [each for each in listed if not each.pod.terminating]
        unready = [each.pod.name for each in pods if each.pod.ready_since is None]
        if len(unready) == len(pods):
            health.problem(f"no {component} pod is Ready", look_at(installation, component))
        else:
            health.notes += [f"{component} pod {name} is not Ready" for name in unready]
    return pods


def are_dry_runs(pods: list[FreshPod]) -> bool:
    containers = (read_as(PodDetails, each.json).spec.containers for each in pods)
    return bool(pods) and all(any("--dry-run" in it.args for it in each) for each in containers)


def look_at(installation: Installation, component: str) -> str:
    deployment = f"{installation.namespace}/{installation.name}-{component}"
    return f"Look at the pods of Deployment {deployment}: their Events and their logs."
