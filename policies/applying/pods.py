"""The pods that a controller makes from a manifest's template, as admission leaves them."""

from collections.abc import Iterator
from itertools import count

from msgspec.structs import replace

from podspread.policies import names
from podspread.policies.applying.volumes import claim_name
from podspread.policies.applying.wanted import Wanted
from podspread.policies.model import STATEFUL_SET, Owner, Pod, Spec
from podspread.policies.model.annotations.applied import authored
from podspread.policies.model.decoding.decode import read_template
from podspread.policies.simulation.remedies.patched import added_to
from podspread.policies.simulation.replacement import acting_policy, admitted, merged_spec
from podspread.policies.workloads.scope import Scope


def new_pods(wanted: Wanted, revision: Owner, old: Pod | None, scope: Scope) -> Iterator[Pod]:
    """Endless, under names that no pod has. `old` is one of the workload's pods, whose owner is unchanged."""
    template = read_template(revision.template)
    pod = replace(template, controller=revision.ref, spec=_spec(template, old, scope))
    if revision.ref.kind != STATEFUL_SET:
        pod = _admitted(pod, scope)
        return (
            replace(pod, name=name, uid=name) for name in map(f"{revision.ref.name}-new{{}}".format, count())
        )
    return (
        _admitted(_member(pod, ordinal, wanted, revision), scope) for ordinal in count(wanted.first_ordinal)
    )


def _spec(template: Pod, old: Pod | None, scope: Scope) -> Spec:
    """What other webhooks added to the old pod, such as a sidecar, they add again."""
    owner = scope.snapshot.owner(old.controller) if old and old.controller else None
    if not (old and owner and owner.template):
        return template.spec
    before, own = read_template(owner.template).spec.resolved(old.labels), authored(old).resolved(old.labels)
    requests = dict(template.spec.requests)
    for name, amount in own.requests.items():
        if (extra := amount - before.requests.get(name, 0)) > 0:
            requests[name] = requests.get(name, 0) + extra
    added = replace(
        added_to(before, own),
        requests=requests,
        host_ports=tuple(each for each in own.host_ports if each not in before.host_ports),
        node_preferences=(),
        node_features=(),
        priority=own.priority if template.spec.priority == before.priority else template.spec.priority,
    )
    return merged_spec(template.spec, added)


def _member(pod: Pod, ordinal: int, wanted: Wanted, revision: Owner) -> Pod:
    name = f"{revision.ref.name}-{ordinal}"
    labels = {
        **pod.labels,
        names.STATEFUL_REVISION: revision.revision,
        "statefulset.kubernetes.io/pod-name": name,
        "apps.kubernetes.io/pod-index": str(ordinal),
    }
    claims = (*(claim_name(each, name) for each in wanted.claim_templates), *pod.volumes.claims)
    return replace(pod, name=name, uid=name, labels=labels, volumes=replace(pod.volumes, claims=claims))


def _admitted(pod: Pod, scope: Scope) -> Pod:
    pod = replace(pod, spec=pod.spec.resolved(pod.labels))
    return admitted(pod, acting_policy(scope.policy_of(pod)), scope)
