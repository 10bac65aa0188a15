"""What the input of a command lacks, in words. What it lacks is unknown, which is not the same as none."""

from collections.abc import Iterable, Iterator

from podspread.policies import kinds
from podspread.policies.kinds import Kind
from podspread.policies.reasons import listed
from podspread.policies.scheduler.filters.devices import api as devices
from podspread.policies.scheduler.filters.volumes import AttachLimits, VolumeDrivers
from podspread.policies.scheduler.filters.volumes.storage import claim_names
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.workloads.owners import owners_without_pods

_FOR_VOLUMES = {*AttachLimits.kinds, *VolumeDrivers.kinds}
_FOR_DEVICES = {devices.SLICE, devices.CLASS, devices.CLAIM, devices.TEMPLATE, devices.TAINT_RULE}


def gaps_in(snapshot: Snapshot, also: Iterable[Kind], *, is_file: bool) -> Iterator[str]:
    """`also` names the kinds that the command reads besides the snapshot's own."""
    unknown = [kind for kind in kinds.distinct((*snapshot.kinds, *also)) if not snapshot.knows(kind)]
    by_cause: dict[str, list[Kind]] = {}
    for kind in unknown:
        by_cause.setdefault(snapshot.why_unlisted(kind), []).append(kind)
    absent = _needed(by_cause.pop("", []), snapshot)
    for cause, unlisted in by_cause.items():
        yield f"{_plurals(unlisted)} could not be listed ({cause}), so what needs them is not predicted"
    if not is_file:
        yield from _about_podless(snapshot, advice="Their Events say why")
        return
    if not (populated := list(snapshot.pods.namespaces())):
        yield "the input has no running pods; make it with `kubectl get ...,pods -A`"
        return
    if absent:
        yield _about_absent(absent, populated)
    yield from _about_podless(snapshot, advice="Give manifests to --apply, and not to --cluster")
    if not any(node.ready for node in snapshot.nodes):
        yield "no node of the input has the condition Ready, so no pod can move"
    lacking = sorted(name for name in populated if not snapshot.namespace(name))
    if lacking and snapshot.knows(kinds.NAMESPACE):
        yield f"the input lacks namespaces of its pods, such as {lacking[0]}; they count as unlabelled"


def unlisted_in_use(snapshot: Snapshot, also: Iterable[Kind]) -> list[Kind]:
    """The kinds that the cluster would not list, and that an answer about its pods may depend on."""
    return _needed(list(filter(snapshot.why_unlisted, kinds.distinct((*snapshot.kinds, *also)))), snapshot)


def _about_podless(snapshot: Snapshot, *, advice: str) -> Iterator[str]:
    if podless := owners_without_pods(snapshot):
        named = listed(map(str, podless), most=3)
        yield f"these want replicas but have no pod, and so are not judged: {named}. {advice}"


def _about_absent(absent: list[Kind], populated: list[str]) -> str:
    said = f"absent from the input, and so unknown: {_plurals(absent)}. If there are any, this may be wrong"
    if kinds.NAMESPACE in absent:
        said += (
            f". It has the pods of {listed(populated, most=3)}; any other namespace is not judged, and its "
            "pods' room counts as free. No namespace has a policy, unless --policy gives one"
        )
    return f"{said}. `podspread dump` would tell"


def _needed(absent: list[Kind], snapshot: Snapshot) -> list[Kind]:
    """Leaves out the kinds of owner, volume and device that no pod refers to."""
    controllers = {each.kind for each in snapshot.pods.controllers()}
    owners = controllers | {each.controller.kind for each in snapshot.owners() if each.controller}
    unused = {kind for kind in absent if _is_owner(kind) and kind.qualified not in owners}
    if _FOR_VOLUMES.intersection(absent) and not any(map(claim_names, snapshot.pods)):
        unused |= _FOR_VOLUMES
    if _FOR_DEVICES.intersection(absent) and not any(pod.device_claims for pod in snapshot.pods):
        unused |= _FOR_DEVICES
    return [kind for kind in absent if kind not in unused]


def _is_owner(kind: Kind) -> bool:
    return kind in (*kinds.OWNERS, *kinds.OTHER_OWNERS)


def _plurals(found: list[Kind]) -> str:
    return ", ".join(sorted({kind.plural for kind in found}))
