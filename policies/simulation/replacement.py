"""The pod that a controller would create in place of an evicted one, after admission."""

from typing import TypeVar

from msgspec.structs import astuple, replace

from podspread.policies import names
from podspread.policies.config.schema import Mode, Policy
from podspread.policies.errors import CannotPredict
from podspread.policies.model import STATEFUL_SET, AffinityTerm, DeviceClaim, NodeSet, Pod, Selector, Spec
from podspread.policies.model.annotations.applied import authored
from podspread.policies.model.decoding.decode import read_template
from podspread.policies.mutation.changes import Facts, changes_to
from podspread.policies.workloads.scope import Scope

_T = TypeVar("_T")
_FROM_VICTIM = ("created", "ready_since", "unschedulable", "terminating")


def keeps_name(victim: Pod) -> bool:
    """Whether the replacement has the same name, and so is created only once the victim is gone."""
    return victim.controller is not None and victim.controller.kind == STATEFUL_SET


def replacement_for(victim: Pod, policy: Policy, scope: Scope) -> Pod:
    """Raises CannotPredict."""
    return admitted(recreated(victim, policy, scope), policy, scope)


def replacement_like(other: Pod, victim: Pod) -> Pod:
    """The same as `replacement_for`, given the replacement of an equivalent victim."""
    status = {field: getattr(victim, field) for field in _FROM_VICTIM}
    return replace(other, name=name_after(victim), **status)


def recreated(victim: Pod, policy: Policy | None, scope: Scope) -> Pod:
    """The replacement before admission. `policy` is the victim's. Raises CannotPredict."""
    owner = scope.snapshot.owner(victim.controller) if victim.controller else None
    template = read_template(owner.template) if owner and owner.template else None
    if owner and not template:
        raise CannotPredict(f"{owner.ref} has no pod template")
    pod = replace(
        _from_template(victim, template, policy, scope) if template else _like(victim),
        name=name_after(victim),
        uid="",
        node="",
        nominated="",
    )
    for each in (victim, template or victim):
        require_known_scheduler(each, scope)
    return pod


def require_known_scheduler(pod: Pod, scope: Scope) -> None:
    """Raises CannotPredict."""
    if (name := pod.spec.scheduler_name) and name not in scope.config.reconciler.scheduler_names:
        raise CannotPredict(f"the scheduler {name} is not in reconciler.schedulerNames")


def acting_policy(policy: Policy | None) -> Policy | None:
    """The policy, unless it only observes. A plan shows what it would do, but it changes no real pod."""
    return None if policy is None or policy.mode is Mode.OBSERVE else policy


def admitted(pod: Pod, policy: Policy | None, scope: Scope, nodes: NodeSet | None = None) -> Pod:
    """`nodes` are those that the webhook knows, if not all of the snapshot's."""
    if policy is None:
        return pod
    facts = Facts(scope.snapshot.nodes if nodes is None else nodes, scope.stateful_set, gates_lifted=True)
    return changes_to(pod, policy, scope.config, facts).annotated_pod()


def name_after(victim: Pod) -> str:
    return victim.name if keeps_name(victim) else f"replacement-of-{victim.name}"


def _from_template(victim: Pod, template: Pod, policy: Policy | None, scope: Scope) -> Pod:
    if template.gates:
        raise CannotPredict(f"the replacement would wait behind the scheduling gate {template.gates[0]}")
    if not set(template.volumes.claims) <= set(victim.volumes.claims) and not keeps_name(victim):
        raise CannotPredict(f"the template has other volumes than pod {victim.name}")
    new = replace(template, controller=victim.controller)
    if policy and scope.policy_of(replace(new, namespace=victim.namespace)) is not policy:
        raise CannotPredict(f"policy {policy.name} chooses pod {victim.name} but not its template")
    has_them = template.labels is victim.labels or template.labels.items() <= victim.labels.items()
    labels = victim.labels if has_them else {**victim.labels, **template.labels}
    spec = merged_spec(template.spec.resolved(labels), authored(victim).resolved(victim.labels))
    claims = template.device_claims or _fresh(victim.device_claims)
    return replace(victim, labels=labels, annotations=template.annotations, spec=spec, device_claims=claims)


def _like(victim: Pod) -> Pod:
    """An operator has no template that we can read, so assume that it creates the same pod again."""
    annotations = {key: value for key, value in victim.annotations.items() if key != names.APPLIED}
    spec = authored(victim).resolved(victim.labels)
    return replace(victim, annotations=annotations, spec=spec, device_claims=_fresh(victim.device_claims))


def merged_spec(template: Spec, old: Spec) -> Spec:
    """Other webhooks may add again what they added before. Assume their restrictions, but no permissions."""
    if template == old:
        return old
    requests = {
        name: max(template.requests.get(name, 0), old.requests.get(name, 0))
        for name in (*template.requests, *old.requests)
    }
    # The API server itself adds tolerations for a RuntimeClass and for extended resources.
    explained = (each for each in old.tolerations if template.runtime_class or each.key in requests)
    merged = replace(
        template,
        requests=requests,
        held=requests,
        node_selector=Selector(_union(template.node_selector.requirements, old.node_selector.requirements)),
        node_terms=old.node_terms if template.node_terms is None else template.node_terms,
        node_preferences=template.node_preferences or old.node_preferences,
        tolerations=(*template.tolerations, *explained),
        constraints=_union(template.constraints, old.constraints),
        affinity=_required_first(_union(template.affinity, old.affinity)),
        anti_affinity=_required_first(_union(template.anti_affinity, old.anti_affinity)),
        host_ports=_union(template.host_ports, old.host_ports),
        priority=old.priority,
        preempts=old.preempts,
        node_features=_union(template.node_features, old.node_features),
    )
    # A drill keeps one for each workload, so it shares what it can with the old pod.
    parts = zip(Spec.__struct_fields__, astuple(merged), astuple(old), strict=True)
    return replace(merged, **{name: theirs for name, ours, theirs in parts if ours == theirs})


def _fresh(claims: tuple[DeviceClaim, ...]) -> tuple[DeviceClaim, ...]:
    return tuple(each.for_new_pod() for each in claims)


def _union(first: tuple[_T, ...], second: tuple[_T, ...]) -> tuple[_T, ...]:
    return first + tuple(each for each in second if each not in first) if second else first


def _required_first(terms: tuple[AffinityTerm, ...]) -> tuple[AffinityTerm, ...]:
    return tuple(sorted(terms, key=lambda term: not term.required)) if terms else ()
