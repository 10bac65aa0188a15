"""The pods that a manifest's workload asks for, and how many."""

from collections.abc import Iterable
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec.structs import replace

from podspread.policies import kinds, names
from podspread.policies.errors import CannotPredict, InputError
from podspread.policies.formats.manifests import name_in
from podspread.policies.formats.pod_template import pod_of
from podspread.policies.model import DEPLOYMENT, Extra, Owner, OwnerRef, Pod
from podspread.policies.model.decoding.decode import from_dict, read_template
from podspread.policies.model.programs.contents import contents_of
from podspread.policies.model.programs.program import Program, Programs
from podspread.policies.scheduler.filters.catalog import Fields
from podspread.policies.scheduler.filters.volumes.storage import Claim
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.workloads.owners import controllers_under

Json = dict[str, Any]
_Replicas = Annotated[int, msgspec.Meta(ge=0, le=150_000)]  # No cluster holds more pods.
_Amount = int | Annotated[str, msgspec.Meta(pattern=r"^[0-9]+%$")]


class _RollingUpdate(Fields, frozen=True):
    max_unavailable: _Amount = "25%"


class _Strategy(Fields, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: _RollingUpdate = _RollingUpdate()


class _Ordinals(Fields, frozen=True):
    start: Annotated[int, msgspec.Meta(ge=0)] = 0


class _Target(Fields, frozen=True):
    kind: str = ""
    name: str = ""


class _Spec(Fields, frozen=True):
    """Of a workload or an autoscaler."""

    replicas: _Replicas | None = None
    strategy: _Strategy = _Strategy()
    volume_claim_templates: tuple[Claim, ...] = ()
    ordinals: _Ordinals = _Ordinals()
    scale_target_ref: _Target = _Target()
    min_replicas: _Replicas | None = None


class Wanted(NamedTuple):
    ref: OwnerRef
    owner: Owner | Extra  # A DaemonSet is no Owner.
    template: bytes
    replicas: int
    program: Program | None = None
    claim_templates: tuple[Claim, ...] = ()
    first_ordinal: int = 0
    surges_first: bool = False  # Its rollout deletes no old pod until a new one is Ready.
    restarts: bool = False  # It rolls even if its placement is the same, as for a new image.
    minimum: int | None = None  # Of its autoscaler,
    old_minimum: int | None = None  # and of the one that the cluster has now.


def wanted_by(obj: Json, snapshot: Snapshot) -> Wanted:
    """The manifest is taken to own all of the template, so a field that it lacks is removed."""
    owner, metadata = from_dict(obj), obj["metadata"]
    ref = OwnerRef(metadata["namespace"], kinds.qualified(obj["apiVersion"], obj["kind"]), metadata["name"])
    spec, old = _spec_of(obj), snapshot.owner(ref)
    if not (pod := pod_of(obj)):
        raise InputError(f"{ref} has no containers in spec.template.spec")
    try:
        template, programs = _slim_template(obj), Programs()
        labels = read_template(template).labels
        programs.read(from_dict(pod | {"metadata": metadata}), pod)
    except (InputError, CannotPredict) as error:
        raise InputError(f"{ref}: {str(error).partition(': ')[2]}") from None
    assert isinstance(owner, Owner | Extra)
    if isinstance(owner, Owner) and not owner.selector.matches(labels):
        raise InputError(f"{ref}: its selector does not match the labels of its template")
    replicas = spec.replicas if spec.replicas is not None else old.replicas if old else 1
    running = snapshot.contents.get(ref)
    return Wanted(
        ref,
        owner,
        template,
        replicas,
        program=next(iter(programs.values()), None),
        claim_templates=spec.volume_claim_templates,
        first_ordinal=spec.ordinals.start,
        surges_first=ref.kind == DEPLOYMENT and _surges_first(spec.strategy, owner, replicas),
        restarts=running is not None and running.is_changed_by(contents_of(obj)),
    )


def autoscaled(workloads: list[Wanted], autoscalers: Iterable[Json], snapshot: Snapshot) -> list[Wanted]:
    """With each autoscaler's minimum, and with the cluster's workloads that get a new autoscaler."""
    old = dict(map(_minimum, snapshot.all(kinds.AUTOSCALER)))
    new = {ref: 1 if it is None else it for ref, it in map(_minimum, autoscalers)}
    found = {each.ref: each for each in workloads}
    for ref in new:
        if ref and ref not in found and (running := as_running(ref, snapshot)):
            found[ref] = running
    for ref, each in found.items():
        if each.replicas and (minimum := new.get(ref, old.get(ref))):
            # An older dump lacks the minimum, which is then taken not to change.
            before = (old[ref] or minimum) if ref in old else None
            found[ref] = each._replace(
                replicas=max(each.replicas, minimum), minimum=minimum, old_minimum=before
            )
    return list(found.values())


def as_running(ref: OwnerRef, snapshot: Snapshot) -> Wanted | None:
    """What the cluster's own object wants."""
    owner, revision = snapshot.owner(ref), sole_revision(ref, snapshot)
    return Wanted(ref, owner, revision.template, owner.replicas) if owner and revision else None


def restarted(wanted: Wanted, snapshot: Snapshot) -> Wanted | None:
    """The cluster's own object with all its pods made anew.

    None unless the manifest changes its template, or leaves one replica of several.
    """
    if not (running := as_running(wanted.ref, snapshot)):
        return None
    if is_same_template(running.template, wanted.template) and not wanted.replicas == 1 < running.replicas:
        return None
    return running._replace(
        restarts=True,
        claim_templates=wanted.claim_templates,
        first_ordinal=wanted.first_ordinal,
        program=wanted.program,
    )


def is_same_template(first: bytes, second: bytes) -> bool:
    """In all that decides a placement."""

    def traits(pod: Pod) -> Pod:
        return replace(pod, labels={key: it for key, it in pod.labels.items() if key != names.TEMPLATE_HASH})

    return traits(read_template(first)) == traits(read_template(second))


def has_pods_of(wanted: Wanted, snapshot: Snapshot) -> bool:
    """Whether the cluster has made pods from this template, as in a rollout that is under way."""
    owners = filter(None, map(snapshot.owner, controllers_under(wanted.ref, snapshot)))
    return any(
        each.template
        and snapshot.pods.controlled_by(each.ref)
        and is_same_template(each.template, wanted.template)
        for each in owners
    )


def sole_revision(top: OwnerRef, snapshot: Snapshot) -> Owner | None:
    """The owner that has the template of all the workload's pods. There is none during a rollout."""
    owners = (snapshot.owner(each) for each in controllers_under(top, snapshot))
    found = [each for each in owners if each and each.template]
    return found[0] if len(found) == 1 else None


def _spec_of(obj: Json) -> _Spec:
    try:
        return msgspec.convert(obj.get("spec", {}), _Spec)
    except msgspec.ValidationError as error:
        raise InputError(f"{obj['kind']} {name_in(obj)}: {str(error).replace('`$', '`$.spec')}") from None


def _slim_template(obj: Json) -> bytes:
    spec = {"template": obj["spec"]["template"]}
    holder = from_dict({"kind": kinds.REPLICA_SET.name, "metadata": obj["metadata"], "spec": spec})
    assert isinstance(holder, Owner)
    return holder.template


def _surges_first(strategy: _Strategy, owner: Owner | Extra, replicas: int) -> bool:
    most = strategy.rolling_update.max_unavailable
    unavailable = most if isinstance(most, int) else int(most.removesuffix("%")) * replicas // 100
    return isinstance(owner, Owner) and owner.allows_surge is not False and not unavailable


def _minimum(autoscaler: Json) -> tuple[OwnerRef | None, int | None]:
    spec, namespace = _spec_of(autoscaler), autoscaler["metadata"].get("namespace", "default")
    target = spec.scale_target_ref
    refs = (OwnerRef(namespace, it.qualified, target.name) for it in kinds.OWNERS if it.name == target.kind)
    return next(refs, None), spec.min_replicas
