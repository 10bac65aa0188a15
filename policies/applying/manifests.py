"""What manifests ask of a cluster, once merged with its objects and given the API server's defaults."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from podspread.policies import kinds
from podspread.policies.applying.wanted import Wanted, autoscaled, wanted_by
from podspread.policies.errors import InputError
from podspread.policies.formats.manifests import name_in
from podspread.policies.formats.pod_template import pod_of
from podspread.policies.model import Namespace, Object
from podspread.policies.model.decoding.decode import from_dict
from podspread.policies.model.decoding.wire import without_nulls
from podspread.policies.reasons import listed
from podspread.policies.scheduler.filters.volumes.storage import CLAIM, Claim
from podspread.policies.scheduler.snapshot import Snapshot, kind_of

Json = dict[str, Any]

_WORKLOADS = (*kinds.OWNERS, kinds.DAEMON_SET)
_OTHERS = (
    kinds.NAMESPACE,
    kinds.DISRUPTION_BUDGET,
    kinds.SERVICE,
    kinds.NETWORK_POLICY,
    kinds.AUTOSCALER,
    kinds.RESOURCE_QUOTA,
    CLAIM,
    *kinds.WEBHOOK_CONFIGURATIONS,
)
_KINDS = {kind.qualified: kind for kind in (*_WORKLOADS, *_OTHERS)}
_HOOKS = ("helm.sh/hook", "argocd.argoproj.io/hook")


class Manifests(NamedTuple):
    workloads: list[Wanted]
    objects: list[Object]  # Those that have no pods.
    warnings: list[str]


def merged_with(snapshot: Snapshot, documents: Iterable[Json], *, namespace: str) -> Manifests:
    """`namespace` is for the objects that name none. Of two versions of an object, the later one counts."""
    latest: dict[tuple[str, str], Json] = {}
    not_run = []
    for obj in documents:
        if _is_hook(obj) and obj["kind"] != CLAIM.name:  # A hook's claim stays, for the pods that follow.
            continue
        if kind := _kind_of(obj):
            obj = _as_created(obj, kind, namespace)
            latest[kind.qualified, name_in(obj)] = obj
        elif pod_of(obj):
            not_run.append(f"{obj['kind']} {name_in(obj)}")
    warnings = [f"the pods of these manifests are not simulated: {listed(not_run, most=3)}"] * bool(not_run)
    if not latest:
        warnings.append("the manifests have no object of a kind that podspread reads")
    workloads = [wanted_by(obj, snapshot) for (kind, _), obj in latest.items() if _KINDS[kind] in _WORKLOADS]
    others = [obj for (kind, _), obj in latest.items() if _KINDS[kind] in _OTHERS]
    objects = [each for obj in others for each in _merged(obj, snapshot)]
    autoscalers = [obj for obj in others if obj["kind"] == kinds.AUTOSCALER.name]
    return Manifests(autoscaled(workloads, autoscalers, snapshot), objects, warnings)


def _is_hook(obj: Json) -> bool:
    match obj:
        case {"metadata": {"annotations": dict(annotations)}}:
            return any(map(annotations.get, _HOOKS))
    return False


def _kind_of(obj: Json) -> kinds.Kind | None:
    """Passing over a mistyped workload would pass every check, so that raises InputError."""
    version = str(obj.get("apiVersion") or "")
    if kind := version and _KINDS.get(kinds.qualified(version, obj["kind"])):
        return kind
    meant = next((it for it in _KINDS.values() if it.name.lower() == obj["kind"].lower()), None)
    if meant and ("." not in version or version == meant.api_version):  # A custom group has a dot.
        raise InputError(
            f"{obj['kind']} {name_in(obj)}: write `apiVersion: {meant.api_version}` and `kind: {meant.name}`"
        )
    return None


def _as_created(obj: Json, kind: kinds.Kind, namespace: str) -> Json:
    """Without what only the cluster may write, which an exported object still has."""
    written = obj["metadata"] if isinstance(obj.get("metadata"), dict) else {}
    if not written.get("name"):
        raise InputError(f"a {kind.name} has no metadata.name")
    metadata = {key: written.get(key) for key in ("name", "labels", "annotations", "ownerReferences")}
    metadata["namespace"] = (written.get("namespace") or namespace) if kind.namespaced else None
    created: Json = without_nulls(obj | {"metadata": metadata, "status": None})
    return created


def _merged(obj: Json, snapshot: Snapshot) -> Iterator[Object]:
    new = from_dict(obj)
    old = snapshot.counterpart(new)
    if isinstance(new, Namespace) and isinstance(old, Namespace):  # People label these with kubectl.
        yield replace(old, labels={**old.labels, **new.labels}, paused=new.paused or old.paused)
    elif kind_of(new) == CLAIM.qualified:
        if not old:  # A claim keeps its volume.
            try:
                msgspec.convert(obj, Claim)
            except msgspec.ValidationError as error:
                raise InputError(f"{CLAIM.name} {name_in(obj)}: {error}") from None
            yield from_dict(obj | {"status": {"phase": "Pending"}})
    elif kind_of(new) == kinds.RESOURCE_QUOTA.qualified:  # Its controller copies the limits to the status.
        metadata, spec = obj["metadata"], obj.get("spec", {})
        if not (isinstance(spec, dict) and isinstance(hard := spec.get("hard", {}), dict)):
            raise InputError(f"{obj['kind']} {name_in(obj)}: spec.hard must map resources to amounts")
        known = snapshot.get(kinds.RESOURCE_QUOTA, metadata["name"], namespace=metadata["namespace"]) or {}
        yield from_dict(obj | {"status": known.get("status", {}) | {"hard": hard}})
    else:
        yield new
