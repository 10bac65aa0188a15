"""The cluster as it would be once a fix has been applied, and rolled out."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, repeat

import msgspec
from msgspec.structs import replace

from podspread.policies import kinds, names
from podspread.policies.errors import CannotPredict
from podspread.policies.kinds import Kind
from podspread.policies.model import DEPLOYMENT, JOB, NodeSet, Object, Pod, Spec
from podspread.policies.model.annotations.applied import authored
from podspread.policies.model.decoding.decode import from_dict, read_template
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation.remedies.fix import Fix, Json, merged
from podspread.policies.simulation.remedies.patches import Patchable
from podspread.policies.simulation.replacement import acting_policy, admitted, recreated
from podspread.policies.simulation.scheduling.placing import choose
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.workload import Workload

_NEW_HASH = {names.TEMPLATE_HASH: "patched"}


@contextmanager
def with_fix(workload: Workload, fix: Fix, scope: Scope) -> Iterator[None]:
    """Raises CannotPredict, also if the rollout would hang. Only a spread rule moves pods."""
    snapshot, top = scope.snapshot, workload.owner
    if top.kind == JOB:
        with snapshot.assuming([patched(kinds.JOB, top.name, fix, snapshot, namespace=top.namespace)]):
            yield
        return
    if not (target := Patchable.of(workload, snapshot)):
        raise CannotPredict(f"{top} has no one template to patch")
    spec = fix.patch["spec"]
    template = merged(msgspec.json.decode(target.revision.template, type=Json), spec.get("template", {}))
    if top.kind == DEPLOYMENT:
        template = merged(template, {"metadata": {"labels": _NEW_HASH}})
    replicas = spec.get("replicas", target.owner.replicas)
    revision = replace(target.revision, replicas=replicas, template=msgspec.json.encode(template))
    owners = {top: replace(target.owner, replicas=replicas), revision.ref: revision}
    with snapshot.assuming(owners.values()):
        _roll_out(target, read_template(revision.template), replicas, fix, scope)
        yield


def patched(kind: Kind, name: str, fix: Fix, snapshot: Snapshot, *, namespace: str = "") -> Object:
    """For a kind that the snapshot keeps as JSON. Raises CannotPredict."""
    if not (obj := snapshot.get(kind, name, namespace=namespace)):
        raise CannotPredict(f"{kind.name} {name} is unknown")
    return from_dict(merged(obj, fix.patch))


def _roll_out(target: Patchable, template: Pod, replicas: int, fix: Fix, scope: Scope) -> None:
    snapshot, old_pods = scope.snapshot, target.workload.replicas
    surges = target.owner.ref.kind == DEPLOYMENT and target.owner.allows_surge is not False
    added = repeat(old_pods[0], max(0, replicas - target.owner.replicas))
    used = snapshot.nodes.none()
    for number, old in enumerate(chain(old_pods, added)):
        new = _made_from(template, old, target.pod, scope)
        if surges:
            new = replace(new, name=f"{new.name}-{number}")
        else:
            snapshot.drop(old)
        if old.node or fix.spreads_over:
            new = replace(new, node=_node_for(new, used, snapshot) if fix.spreads_over else old.node)
        snapshot.drop(old)
        snapshot.put(new)
        used |= snapshot.nodes.named([new.node])


def _made_from(template: Pod, old: Pod, old_template: Pod, scope: Scope) -> Pod:
    """What other webhooks added to the old pod, they add again."""
    own, before = authored(old).resolved(old.labels), old_template.spec.resolved(old.labels)
    if own.node_terms != before.node_terms and template.spec.node_terms != before.node_terms:
        raise CannotPredict(f"something changes the node affinity of pod {old.name}")
    annotations = {key: value for key, value in old.annotations.items() if key != names.APPLIED}
    stripped = replace(old, spec=added_to(before, own), annotations=annotations)
    new = recreated(stripped, policy := scope.policy_of(old), scope)
    tolerations = (*template.spec.tolerations, *stripped.spec.tolerations)
    return admitted(
        replace(new, spec=replace(new.spec, tolerations=tolerations)), acting_policy(policy), scope
    )


def added_to(template: Spec, pod: Spec) -> Spec:
    """The pod's spec without the template's share of the fields that a fix may change."""
    selector = [it for it in pod.node_selector.requirements if it not in template.node_selector.requirements]
    return replace(
        pod,
        node_selector=replace(pod.node_selector, requirements=tuple(selector)),
        node_terms=None if pod.node_terms == template.node_terms else pod.node_terms,
        tolerations=tuple(each for each in pod.tolerations if each not in template.tolerations),
        constraints=tuple(each for each in pod.constraints if each not in template.constraints),
        affinity=tuple(each for each in pod.affinity if each not in template.affinity),
        anti_affinity=tuple(each for each in pod.anti_affinity if each not in template.anti_affinity),
    )


def _node_for(pod: Pod, used: NodeSet, snapshot: Snapshot) -> str:
    nodes = snapshot.fit(pod, snapshot.nodes).nodes
    if not (placement := choose(pod, nodes - used or nodes, snapshot)):
        raise CannotPredict(f"no node would take pod {pod.name}")
    return placement.node.name
