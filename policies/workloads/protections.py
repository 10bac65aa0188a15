"""What keeps one pod from being evicted: opt-outs, the policy's protections and PodDisruptionBudgets."""

from collections.abc import Callable, Iterator

from podspread.policies import names
from podspread.policies.config.duration import parse_duration
from podspread.policies.config.schema import Policy, Protect
from podspread.policies.errors import CannotPredict, InputError
from podspread.policies.model import STATEFUL_SET, Budget, Owner, Pod
from podspread.policies.model.decoding.decode import read_template
from podspread.policies.reasons import Block, Reason, cannot_predict, clock_time
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.workloads.budgets import budgets_of
from podspread.policies.workloads.endpoints import lost_for_good
from podspread.policies.workloads.workload import is_job

_SYSTEM_PRIORITY = 2_000_000_000
_REMOVE_ANNOTATION = "If the pods are safe to evict, remove the annotation."

# An annotation opts out unless it has the value that plainly says otherwise.
_OPT_OUTS: dict[str, Callable[[str], bool]] = {
    names.DO_NOT_EVICT: lambda value: value != "false",
    names.SAFE_TO_EVICT: lambda value: value.lower() != "true",
    names.PREFER_NO_EVICTION: lambda value: True,
}


def protection(pod: Pod, policy: Policy, snapshot: Snapshot, now: float) -> Block | None:
    """Why the pod must not be evicted, if so."""
    for why, advice in _protections(pod, policy, snapshot):
        return Block(Reason.PROTECTED, f"pod {pod.name} {why}", advice)
    try:
        return lost_for_good(pod, snapshot) or do_not_disrupt(pod, now)
    except CannotPredict as error:
        return cannot_predict(str(error))


def has_opted_out(pod: Pod) -> bool:
    """Whether any tool's annotation asks to leave the pod alone, now or for a time."""
    return names.DO_NOT_DISRUPT in pod.annotations or any(_opt_outs(pod))


def _opt_outs(pod: Pod) -> Iterator[str]:
    return (
        key
        for key, opts_out in _OPT_OUTS.items()
        if key in pod.annotations and opts_out(pod.annotations[key])
    )


def do_not_disrupt(pod: Pod, now: float) -> Block | None:
    """Karpenter's annotation. A duration counts from the pod's start, and any other value never expires."""
    if (value := pod.annotations.get(names.DO_NOT_DISRUPT)) is None:
        return None
    message = f"pod {pod.name} has the annotation {names.DO_NOT_DISRUPT}"
    try:
        duration = parse_duration(value)
    except InputError:
        duration = 0
    if not duration or pod.started is None:
        return Block(Reason.PROTECTED, message, _REMOVE_ANNOTATION)
    until = pod.started + duration
    return (
        Block(Reason.PROTECTED, f"{message}, until {clock_time(until)}", "Wait.", until)
        if now < until
        else None
    )


def only_budget(pod: Pod, snapshot: Snapshot) -> Budget | Block | None:
    """The PodDisruptionBudget that selects the pod. A Block if the Eviction API would not ask it."""
    match budgets_of(pod, snapshot):
        case []:
            return None
        case [only] if only.observed:
            return only
        case [only] if not only.computed:
            message = f"PodDisruptionBudget {only.name} has no status, so it is not yet up to date"
            advice = "If it is not new, its Events say why the disruption controller cannot count its pods."
        case [only]:
            message = f"PodDisruptionBudget {only.name} has changed, and its status is not yet up to date"
            advice = "Wait for the disruption controller to update it."
        case several:
            listed = " and ".join(sorted(each.name for each in several))
            message = f"PodDisruptionBudgets {listed} select pod {pod.name}, and Kubernetes allows only one"
            advice = "Let exactly one PodDisruptionBudget select the pods."
    return Block(Reason.DISRUPTION_BUDGET, message, advice)


def _protections(pod: Pod, policy: Policy, snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    """Each protection that applies, with advice."""
    if pod.controller is None:
        yield "has no controller to replace it", "Run it under a controller, or move it yourself."
    elif is_job(pod.controller):
        yield "belongs to a Job, which would count an eviction as a failure", "Let the Job finish."
    elif (kind := pod.controller.kind) not in policy.rebalance.owner_kinds:
        advice = f"If that controller replaces an evicted pod, add {kind} to rebalance.ownerKinds."
        yield f"belongs to a {kind}, which is not in rebalance.ownerKinds", advice
    elif _is_pinned(snapshot.owner(pod.controller)):
        yield "would come back to its node, because its template sets nodeName", "Remove nodeName from it."
    if (group := pod.spec.pod_group) is not None:
        yield f"belongs to the pod group {group}, which is scheduled as a whole", "Recreate the whole group."
    if responders := pod.spec.eviction_responders:
        advice = "Move it with an EvictionRequest."
        yield f"has the eviction responder {responders[0]}, which an eviction would bypass", advice
    for key in _opt_outs(pod):
        yield f"has the annotation {key}", _REMOVE_ANNOTATION
    if traits := list(_protected_traits(pod, policy.rebalance.protect, snapshot)):
        (first, what), keys = traits[0], dict.fromkeys(key for key, _ in traits)
        lift = "set " + " and ".join(f"rebalance.protect.{key}: false" for key in keys)
        if keys.keys() <= {"emptyDir", "statefulEmptyDir"}:
            lift += f", or list the volume in {names.SAFE_LOCAL_VOLUMES}"
        yield f"{what} (rebalance.protect.{first})", f"If the pods are safe to evict, {lift}."


def _is_pinned(owner: Owner | None) -> bool:
    if not (owner and b'"nodeName"' in owner.template):  # That spares decoding nearly every template.
        return False
    try:
        return bool(read_template(owner.template).node)
    except CannotPredict:  # Simulating the replacement reports this.
        return False


def _protected_traits(pod: Pod, protect: Protect, snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    volumes = pod.volumes
    if protect.critical and pod.spec.priority >= _SYSTEM_PRIORITY:
        yield "critical", "has a system priority"
    if protect.host_path and volumes.host_path:
        yield "hostPath", "has a hostPath volume"
    if protect.host_port and pod.spec.host_ports:
        yield "hostPort", f"may have clients that know it by its node's port {pod.spec.host_ports[0].port}"
    if protect.persistent_volume and (volumes.claims or volumes.ephemeral or volumes.in_tree):
        yield "persistentVolume", "has a persistent volume"
    if protect.devices and pod.device_claims:
        yield "devices", "has a resource claim"
    if protect.stateful_empty_dir and pod.controller and pod.controller.kind == STATEFUL_SET:
        for name in _unexcused(volumes.disk_dirs, pod):
            yield "statefulEmptyDir", f"keeps data in the emptyDir {name}"
    if protect.empty_dir:
        for name in _unexcused(volumes.data_dirs, pod):
            yield "emptyDir", f"may keep data in the emptyDir {name}"
    if protect.without_budget and not budgets_of(pod, snapshot):
        yield "withoutBudget", "has no PodDisruptionBudget"


def _unexcused(dirs: tuple[str, ...], pod: Pod) -> list[str]:
    if not dirs:
        return []
    excused = {name.strip() for name in pod.annotations.get(names.SAFE_LOCAL_VOLUMES, "").split(",")}
    return [name for name in dirs if name not in excused]
