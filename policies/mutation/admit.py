"""Turns the changes to one new pod into a JSON Patch."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from podspread.policies import names
from podspread.policies.config.schema import Config, Mode
from podspread.policies.model import MAX_WEIGHT, AffinityTerm, Constraint, Pod
from podspread.policies.model.annotations.applied import AddedRule, Applied, Steered, narrowed
from podspread.policies.model.decoding.decode import Json, read, read_pod
from podspread.policies.model.decoding.wire import PREFERRED, REQUIRED
from podspread.policies.model.steering import Pin, Places, Steering, own_node_rule
from podspread.policies.mutation.changes import Changes, Facts, changes_to
from podspread.policies.mutation.json_patch import Patch
from podspread.policies.selection.daemons import missing_marks
from podspread.policies.selection.policy import choose, mistaken_label

_ANNOTATIONS = ("metadata", "annotations")
_AFFINITY = ("spec", "affinity")
_CONSTRAINTS = ("spec", "topologySpreadConstraints")
_GATES = ("spec", "schedulingGates")
_ANNOTATIONS_LIMIT = 256 * 1024  # Bytes; the API server refuses a pod with more.
_MAX_STEERING_TERMS = 200


class Mutation(msgspec.Struct, frozen=True, kw_only=True):
    """What admission does to a pod."""

    patch: list[dict[str, Any]] = []  # A JSON Patch; empty if the pod stays as it is.
    policy: str = ""
    warnings: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()  # The topology keys of required rules that were left out or weakened.


class Candidate(NamedTuple):
    """A pod that is being created, both decoded and as it was sent."""

    pod: Pod
    json: Json


class _Metadata(msgspec.Struct, omit_defaults=True):
    annotations: dict[str, str | None] | None = None


class _Spec(msgspec.Struct, rename="camel", omit_defaults=True):
    affinity: dict[str, Any] | None = None
    topology_spread_constraints: list[Any] | None = None
    scheduling_gates: list[Any] | None = None


class _Editable(msgspec.Struct, omit_defaults=True):
    """The parts of a pod that a patch can touch."""

    spec: _Spec
    metadata: _Metadata | None = None


_decode_editable = msgspec.json.Decoder(_Editable).decode


def read_candidate(json: Json, namespace: str = "") -> Candidate:
    """Raises InputError if the pod cannot be read."""
    return Candidate(read_pod(json, namespace=namespace, needs=False), json)


def admit(
    candidate: Candidate,
    config: Config,
    *,
    namespace_policy: str | None,
    facts: Facts,
    steering: Steering | None = None,
) -> Mutation:
    """Choose the pod's policy and build its patch. Raises InputError if the pod cannot be read."""
    pod = candidate.pod
    if marks := missing_marks(pod, config):
        return _with_patch(Mutation(), _patch_for(candidate), marks)
    if (policy := choose(pod, config, namespace_policy)) is None:
        mistake = mistaken_label(pod, config, namespace_policy)
        return Mutation(warnings=(f"podspread: {mistake}",) if mistake else ())
    if policy.mode is Mode.OBSERVE or pod.node:  # The scheduler never sees a pod that names its node.
        return Mutation(policy=policy.name)

    changes, patch = changes_to(pod, policy, config, facts), _patch_for(candidate)
    applied = changes.applied
    _write_changes(patch, changes)
    if steering and not applied.steered:
        if not facts.gates_lifted:  # Only a reconciler would lift the gate, or remove a pinned pod.
            steering = replace(steering, nominee="", pin=None)
        applied = replace(applied, steered=_steer(patch, pod, steering))
        if steering.pin:
            applied = _pin(patch, changes.pod, steering.pin, applied)
    warnings = tuple(f"podspread: {text}" for text in changes.warnings)
    mutation = Mutation(policy=policy.name, warnings=warnings, skipped=changes.skipped)
    if not patch.operations and applied is changes.applied:
        return mutation
    return _with_patch(mutation, patch, {names.APPLIED: applied.dumps()})


def _patch_for(candidate: Candidate) -> Patch:
    return Patch(msgspec.to_builtins(read(_decode_editable, candidate.json)))


def _write_changes(patch: Patch, changes: Changes) -> None:
    if changes.withdrawn:
        written = enumerate(patch.get(_CONSTRAINTS))
        patch.put(_CONSTRAINTS, [each for at, each in written if at not in changes.withdrawn])
    if changes.terms_loosened:
        for term in patch.take((*_AFFINITY, "podAffinity", REQUIRED)):
            weighted = {"weight": MAX_WEIGHT, "podAffinityTerm": term}
            patch.append((*_AFFINITY, "podAffinity", PREFERRED), weighted)
        _add_gate(patch, changes.pod, names.AFFINITY_GATE)
    for rule in changes.added:
        if isinstance(rule, Constraint):
            patch.append(_CONSTRAINTS, _constraint(rule))
        else:
            strength = REQUIRED if rule.required else PREFERRED
            patch.append((*_AFFINITY, "podAntiAffinity", strength), _anti_affinity(rule))


def _steer(patch: Patch, pod: Pod, steering: Steering) -> Steered:
    preferences = pod.spec.node_preferences
    # Weights add up, so our terms are repeated until they outweigh all of the author's together.
    times = sum(each.weight for each in preferences) // MAX_WEIGHT + 1
    terms = (list(_node_terms(steering.places)) * min(times, _MAX_STEERING_TERMS))[:_MAX_STEERING_TERMS]
    for term in terms:
        patch.append((*_AFFINITY, "nodeAffinity", PREFERRED), {"weight": MAX_WEIGHT, "preference": term})
    if steering.nominee:
        _add_gate(patch, pod, names.STEERING_GATE)
    positions = tuple(range(len(preferences), len(preferences) + len(terms)))
    return Steered(steering.move, positions, steering.nominee, pinned=steering.pin is not None)


def _pin(patch: Patch, pod: Pod, pin: Pin, applied: Applied) -> Applied:
    if pin.requirements:
        terms = msgspec.json.decode(msgspec.json.encode(narrowed(pod.spec.node_terms, pin.requirements)))
        patch.put((*_AFFINITY, "nodeAffinity", REQUIRED), {"nodeSelectorTerms": terms})
    if not (pin.own_node and (rule := own_node_rule(pod, pin))):
        return applied
    patch.append(_CONSTRAINTS, _constraint(rule))
    return replace(applied, rules=(*applied.rules, AddedRule.of(rule)))


def _add_gate(patch: Patch, pod: Pod, name: str) -> None:
    if name not in pod.gates:  # The same gate twice is invalid.
        patch.append(_GATES, {"name": name})


def _with_patch(mutation: Mutation, patch: Patch, annotations: dict[str, str]) -> Mutation:
    for key, value in annotations.items():
        patch.put((*_ANNOTATIONS, key), value)
    if _size(patch.get(_ANNOTATIONS)) > _ANNOTATIONS_LIMIT:
        warning = "podspread: the pod is left as it is, because its annotations have no room for ours"
        return replace(mutation, warnings=(*mutation.warnings, warning))
    return replace(mutation, patch=patch.operations)


def _constraint(constraint: Constraint) -> dict[str, Any]:
    assert constraint.selector
    return {
        "topologyKey": constraint.topology_key,
        "maxSkew": constraint.max_skew,
        "whenUnsatisfiable": "DoNotSchedule" if constraint.required else "ScheduleAnyway",
        "labelSelector": constraint.selector.to_dict(),
        "nodeTaintsPolicy": "Honor",
        **({"minDomains": constraint.min_domains} if constraint.min_domains > 1 else {}),
    }


def _anti_affinity(rule: AffinityTerm) -> dict[str, Any]:
    assert rule.selector
    term = {"topologyKey": rule.topology_key, "labelSelector": rule.selector.to_dict()}
    return term if rule.required else {"weight": rule.weight, "podAffinityTerm": term}


def _node_terms(places: Places) -> Iterator[dict[str, Any]]:
    if places.hostnames:
        yield {"matchExpressions": [{"key": names.HOSTNAME, "operator": "In", "values": [*places.hostnames]}]}
    for name in places.names:  # A field takes exactly one value.
        yield {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}


def _size(annotations: dict[str, str | None]) -> int:
    return sum(len(key.encode()) + len((value or "").encode()) for key, value in annotations.items())
