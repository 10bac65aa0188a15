"""Decodes the API's JSON into the model's objects. Malformed input raises InputError."""

import sys
from collections.abc import Callable, Mapping
from functools import lru_cache, reduce
from operator import or_
from typing import Any, TypeVar, get_args

import msgspec

from podspread.policies import kinds, names
from podspread.policies.errors import CannotPredict, InputError
from podspread.policies.kinds import Kind, qualified
from podspread.policies.model.decoding import lazy_pod, wire
from podspread.policies.model.decoding.decode_pod import (
    controller_of,
    kept_annotations,
    owner_ref,
    pod_from,
    relevant_volumes,
    seconds,
    selector_from,
)
from podspread.policies.model.decoding.kept_fields import as_stored
from podspread.policies.model.decoding.node_features import drop_plain_mounts
from podspread.policies.model.decoding.requests import amounts
from podspread.policies.model.objects import Budget, Extra, Namespace, Node, Object, Owner, Pod
from podspread.policies.model.pause import pause_in
from podspread.policies.model.selectors import Labels, Selector
from podspread.policies.model.spec import CORDON, Taint

Json = bytes | msgspec.Raw
_T = TypeVar("_T")

_UNQUOTED = tuple(f"Expected `str`, got `{name}`" for name in ("int", "float", "bool"))
_TYPES = [lazy_pod.Pod if each is wire.Pod else each for each in get_args(wire.AnyObject)]
_DECODERS: dict[str, Callable[[Json], wire.AnyObject]] = {
    each.__name__: msgspec.json.Decoder(each).decode for each in _TYPES
}
_decode_whole_pod = msgspec.json.Decoder(wire.Pod).decode
_CORE = {kind.qualified for kind in kinds.CORE}
_CORE_VERSIONS = {(kind.api_version, kind.name) for kind in kinds.CORE}
_decode_core_array = msgspec.json.Decoder(list[reduce(or_, _TYPES)]).decode  # type: ignore[misc]


class _Header(msgspec.Struct, rename="camel"):
    kind: str
    api_version: str = ""


class _Named(msgspec.Struct):
    metadata: wire.Metadata


_decode_named = msgspec.json.Decoder(_Named).decode


def decode(kind: Kind, json: Json) -> Object:
    """One object of a known kind. The JSON need not name the kind."""
    try:
        if kind is kinds.POD or qualified(kind.api_version, kind.name) in _CORE:
            return _decode_core(kind, json)
        return _decode_extra(kind, json)
    except (InputError, msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{kind.name}{_name_in(json)}: {error}") from None


def decode_any(json: Json) -> Object:
    """One object that names its own kind."""
    try:
        header = read(msgspec.json.Decoder(_Header).decode, json)
    except InputError as error:
        raise InputError(f"not a Kubernetes object{_name_in(json)}: {error}") from None
    known = [kind for kind in kinds.CORE if kind.name == header.kind and not header.api_version]
    return decode(known[0] if known else Kind(header.api_version, header.kind, plural=""), json)


def decode_array(json: bytes) -> list[Object]:
    """A JSON array of objects that name their kinds. Raises msgspec.DecodeError if it is not JSON at all."""
    try:
        items = _decode_core_array(json)
        if all((item.api_version, type(item).__name__) in _CORE_VERSIONS for item in items):
            return [_convert(item, item.api_version) for item in items]
    except (msgspec.ValidationError, InputError):
        pass  # One by one is slower, but reads any kind and names the object at fault.
    return [decode_any(item) for item in msgspec.json.decode(json, type=list[msgspec.Raw])]


def from_dict(obj: Mapping[str, Any]) -> Object:
    return decode_any(to_json(obj))


def to_json(obj: Mapping[str, Any]) -> bytes:
    try:
        return msgspec.json.encode(obj)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"not a Kubernetes object: {error}") from None


def read_pod(json: Json, *, namespace: str = "", needs: bool = True) -> Pod:
    """Decodes a pod for a single query, bypassing the caches, and merges in its `matchLabelKeys`.

    With `needs=False` it skips requests, ports, volumes and the status, which cost more than all the rest.
    """
    pod = read(_decode_whole_pod, json)
    pod.metadata.namespace = pod.metadata.namespace or namespace
    if not needs:
        pod.spec.containers = pod.spec.init_containers = pod.spec.volumes = ()
        pod.spec.overhead, pod.spec.resources, pod.status = {}, None, wire.PodStatus()
    try:
        slim = pod_from(pod.metadata, pod.spec, pod.status, share=False)
    except (msgspec.ValidationError, UnicodeDecodeError) as error:
        raise InputError(f"spec.volumes: {error}") from None
    return msgspec.structs.replace(slim, spec=slim.spec.resolved(slim.labels))


@lru_cache(maxsize=256)
def read_template(json: bytes) -> Pod:
    """The pod that an Owner would create from its `template`. Raises CannotPredict."""
    try:
        template = msgspec.json.decode(json, type=wire.Template)
        # Its volumes are mostly those of its pods, so the caches have them already.
        return pod_from(template.metadata, template.spec, wire.PodStatus(), share=False, share_volumes=True)
    except (InputError, msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise CannotPredict(f"the pod template is unreadable: {error}") from None


def template_labels(json: bytes) -> Labels:
    """Those of an Owner's `template`, at a small part of the cost of `read_template`. Raises InputError."""
    return read(_decode_named, json).metadata.labels


def read(decoder: Callable[[Json], _T], json: Json) -> _T:
    """Decodes as the API server does, taking null for absent.

    Nulls are rare, so they get a second try. Dropping them first makes decoding a pod six times as costly.
    """
    try:
        try:
            return decoder(json)
        except msgspec.ValidationError:
            return decoder(msgspec.json.encode(wire.without_nulls(msgspec.json.decode(json))))
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        unquoted = str(error).startswith(_UNQUOTED)
        raise InputError(f"{error}; put the value in quotes" if unquoted else str(error)) from None
    except RecursionError:
        raise InputError("it is nested too deeply") from None


def _decode_core(kind: Kind, json: Json) -> Object:
    try:
        return _convert(read(_DECODERS[kind.name], json), kind.api_version)
    except msgspec.ValidationError:
        if kind.name != kinds.POD.name:
            raise
    # A lazily decoded field holds a null or an error. A full decode drops the null, or names the error.
    return _convert(read(_decode_whole_pod, json), kind.api_version)


def _name_in(json: Json) -> str:
    try:
        metadata = msgspec.json.decode(json)["metadata"]
        return " " + repr("/".join(filter(None, (metadata.get("namespace"), metadata["name"]))))[:300]
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return ""


def _convert(obj: wire.AnyObject, api_version: str) -> Object:
    if not obj.metadata.name:
        raise InputError("it has no metadata.name")
    if isinstance(obj, wire.Pod):
        return pod_from(obj.metadata, obj.spec, obj.status)
    if isinstance(obj, wire.Node):
        return _node(obj)
    if isinstance(obj, wire.Namespace):
        return _namespace(obj.metadata)
    if isinstance(obj, wire.PodDisruptionBudget):
        return _budget(obj)
    return _owner(obj, api_version)


def _node(node: wire.Node) -> Node:
    ready = next((each for each in node.status.conditions if each.type == "Ready"), None)
    return Node(
        name=sys.intern(node.metadata.name),
        labels={sys.intern(key): sys.intern(value) for key, value in node.metadata.labels.items()},
        taints=tuple(Taint(each.key, each.effect, each.value) for each in node.spec.taints),
        allocatable=amounts(node.status.allocatable or node.status.capacity),  # As the API defaults it.
        cordoned=node.spec.unschedulable,
        cordoned_at=_cordoned_at(node) if node.spec.unschedulable else 0.0,
        excluded=node.metadata.annotations.get(names.EXCLUDE) == "true",
        terminating=node.metadata.deletion_timestamp is not None,
        created=seconds(node.metadata.creation_timestamp),
        ready=ready is not None and ready.status == "True",
        ready_changed=seconds(ready.last_transition_time) if ready else 0.0,
        declared_features=tuple(map(sys.intern, node.status.declared_features)),
    )


def _cordoned_at(node: wire.Node) -> float:
    """The time on the cordon's taint, which only the node lifecycle controller writes.

    Without it, use the last write by whoever set `spec.unschedulable`. The cordon is at least that old.
    """
    tainted = [it.time_added for it in node.spec.taints if it.key == CORDON.key and it.time_added]
    written = [it.time for it in node.metadata.managed_fields if it.owns_cordon and it.time]
    return min(map(seconds, tainted or written), default=0.0)


def _namespace(metadata: wire.Metadata) -> Namespace:
    return Namespace(
        name=metadata.name,
        labels={**metadata.labels, names.NAMESPACE_NAME: metadata.name},
        paused=pause_in(metadata.annotations),
        terminating=metadata.deletion_timestamp is not None,
    )


def _budget(budget: wire.PodDisruptionBudget) -> Budget:
    allowed = budget.status.disruptions_allowed
    # The API server starts it at zero, and a controller that fails to count the pods leaves it so.
    is_blank = allowed is None or (allowed == 0 and budget.metadata.generation > 0)
    return Budget(
        namespace=budget.metadata.namespace or "default",
        name=budget.metadata.name,
        selector=selector_from(budget.spec.selector),
        allowed=allowed or 0,
        missing=max(0, budget.status.desired_healthy - budget.status.current_healthy),
        observed=_is_observed(budget),
        computed=budget.status.observed_generation is not None or not is_blank,
        min_available=budget.spec.min_available,
        max_unavailable=budget.spec.max_unavailable,
        evicts_unready=budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
        desired=budget.status.desired_healthy,
        sync_failed=any(each.reason == "SyncFailed" for each in budget.status.conditions),
    )


def _owner(owner: wire.AnyOwner, api_version: str) -> Owner:
    metadata, spec = owner.metadata, owner.spec
    selector = Selector.of(spec.selector) if isinstance(spec.selector, dict) else selector_from(spec.selector)
    return Owner(
        ref=owner_ref(metadata.namespace, api_version, type(owner).__name__, metadata.name),
        uid=metadata.uid,
        controller=controller_of(metadata),
        annotations=kept_annotations(metadata),
        generation=metadata.generation,
        observed=_is_observed(owner),
        terminating=metadata.deletion_timestamp is not None,
        replicas=spec.replicas,
        min_ready=spec.min_ready_seconds,
        selector=selector or Selector(),
        template=_template(owner) if spec.replicas else b"",
        revision=owner.status.update_revision,
        current_revision=owner.status.current_revision or owner.status.update_revision,
        ordered=isinstance(owner, wire.StatefulSet) and owner.spec.pod_management_policy != "Parallel",
        allows_surge=_allows_surge(spec.strategy) if isinstance(spec, wire.DeploymentSpec) else None,
        cannot_create=next(
            (it.message or it.reason for it in owner.status.conditions if it.failed_to_create), ""
        ),
    )


def _allows_surge(strategy: wire.Strategy | None) -> bool | None:
    if strategy is None:
        return None
    max_surge = (strategy.rolling_update or wire.RollingUpdate()).max_surge
    return strategy.type != "Recreate" and bool(str(max_surge).strip("0%"))


def _is_observed(obj: wire.AnyOwner | wire.PodDisruptionBudget) -> bool:
    observed = obj.status.observed_generation
    return observed is None or observed >= obj.metadata.generation


def _template(owner: wire.AnyOwner) -> bytes:
    if isinstance(owner, wire.Deployment) or (template := owner.spec.template) is None:
        return b""
    template.metadata.namespace = owner.metadata.namespace
    template.metadata.annotations = dict(kept_annotations(template.metadata, share=False))
    template.spec.volumes = relevant_volumes(template.spec.volumes)
    drop_plain_mounts(template.spec)
    return msgspec.json.encode(template)


def _decode_extra(kind: Kind, json: Json) -> Extra:
    metadata = read(msgspec.json.Decoder(_Named).decode, json).metadata
    whole = wire.without_nulls(msgspec.json.decode(json)) | {
        "apiVersion": kind.api_version,
        "kind": kind.name,
    }
    whole = as_stored(kind, whole)
    for noise in ("managedFields", "resourceVersion"):
        whole["metadata"].pop(noise, None)
    json = msgspec.json.encode(whole, order="sorted")  # So that equal objects compare equal.
    return Extra(qualified(kind.api_version, kind.name), metadata.namespace, metadata.name, json)
