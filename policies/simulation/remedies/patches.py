"""Patches that may help a workload. Each is one that the API server takes, but none is tried here."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

import msgspec

from podspread.policies import names
from podspread.policies.errors import CannotPredict
from podspread.policies.model import DEPLOYMENT, JOB, STATEFUL_SET, Owner, Pod
from podspread.policies.model.decoding.decode import read_template
from podspread.policies.model.nodes.domains import OLDER_ZONE
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation.node_controller import UNREACHABLE
from podspread.policies.simulation.remedies.fix import Fix, Json
from podspread.policies.simulation.stuck import Setting, Stuck
from podspread.policies.workloads.autoscalers import is_autoscaled
from podspread.policies.workloads.owners import has_revision_pending
from podspread.policies.workloads.workload import Workload

_ZONES = (names.ZONE, OLDER_ZONE)
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_DEFAULT_SECONDS = 300
_JOB_REPLACES = Fix(
    "replaces a pod as soon as it is terminating", {"spec": {"podReplacementPolicy": "TerminatingOrFailed"}}
)


class Patchable(NamedTuple):
    """A Deployment or StatefulSet whose pods are all of one template, and which no operator would reset."""

    workload: Workload
    owner: Owner
    revision: Owner  # The ReplicaSet, or the StatefulSet itself.
    pod: Pod  # The template.

    @classmethod
    def of(cls, workload: Workload, snapshot: Snapshot) -> Self | None:
        owner, controllers = snapshot.owner(workload.owner), {pod.controller for pod in workload.replicas}
        if not owner or owner.controller or owner.ref.kind not in (DEPLOYMENT, STATEFUL_SET):
            return None
        revision = snapshot.owner(ref) if len(controllers) == 1 and (ref := controllers.pop()) else None
        if not (revision and revision.template) or has_revision_pending(revision, workload.replicas):
            return None
        try:
            return cls(workload, owner, revision, read_template(revision.template))
        except CannotPredict:
            return None

    @property
    def spec(self) -> Json:
        """Of the template, as it is written."""
        return msgspec.json.decode(self.revision.template, type=Json).get("spec") or {}

    def constraints_on(self, key: str) -> list[Json]:
        return [it for it in self.spec.get("topologySpreadConstraints") or () if it.get("topologyKey") == key]


def why_not_more_replicas(workload: Workload, snapshot: Snapshot) -> str | None:
    """What suggests that a second replica could do harm."""
    volumes, owner = workload.replicas[0].volumes, snapshot.owner(workload.owner)
    if volumes.claims:
        return f"it holds the claim {volumes.claims[0]}"
    if volumes.data_dirs or volumes.host_path or volumes.in_tree or volumes.ephemeral:
        return "it keeps data in a volume of its own"
    if workload.owner.kind == STATEFUL_SET:
        return "it is a StatefulSet"
    return "its strategy never runs an extra pod" if owner and owner.allows_surge is False else None


def unsticking(workload: Workload, stuck: Iterable[Stuck], snapshot: Snapshot) -> list[Fix]:
    """One for each setting that is at fault, where a patch can change it."""
    settings = {each.setting for each in stuck}
    if workload.owner.kind == JOB:  # Its template is immutable.
        return [_JOB_REPLACES] if Setting.POD_REPLACEMENT_POLICY in settings else []
    if not (target := Patchable.of(workload, snapshot)):
        return []
    if Setting.MIN_DOMAINS in settings:  # Once that is gone, the lost domain would still count.
        settings.add(Setting.NODE_TAINTS_POLICY)
    return [fix for setting, make in _BY_SETTING.items() if setting in settings and (fix := make(target))]


def spreading(workload: Workload, key: str, snapshot: Snapshot) -> Fix | None:
    """A required rule, as only that holds whatever the scheduler prefers. One replica becomes two."""
    if not (target := Patchable.of(workload, snapshot)) or not (rule := _spread_rule(target, key)):
        return None
    rules = [rule]
    if key != names.HOSTNAME and not target.pod.spec.constraints:
        # Any constraint turns off the scheduler's default ones, which kept the pods on separate nodes.
        rules.append(rule | {"topologyKey": names.HOSTNAME, "whenUnsatisfiable": "ScheduleAnyway"})
    fix = _to_spec(f"requires a spread over {key}", topologySpreadConstraints=rules)
    if target.owner.replicas == 1:
        is_safe = target.owner.allows_surge and not why_not_more_replicas(workload, snapshot)
        if not is_safe or is_autoscaled(target.owner, snapshot):
            return None
        fix = Fix("runs two replicas", {"spec": {"replicas": 2}}) + fix
    return Fix(fix.message, fix.patch, spreads_over=key)


def _spread_rule(target: Patchable, key: str) -> Json | None:
    rule: Json = {"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    rule["nodeTaintsPolicy"] = "Honor"
    selector, written = (
        target.owner.selector,
        [it for it in target.pod.spec.constraints if it.topology_key == key],
    )
    if not written:
        rule["labelSelector"] = selector.to_dict()
    elif len(written) == 1 and written[0].selector and written[0].selects(target.pod.labels):
        selector = written[0].selector  # The patch is merged into this rule.
    else:
        return None
    if target.owner.ref.kind == DEPLOYMENT:  # Or the old pods would count during the rollout, and skew it.
        if any(each.key == names.TEMPLATE_HASH for each in selector.requirements):
            return None
        keys = (name for each in written for name in each.match_label_keys)
        rule["matchLabelKeys"] = list(dict.fromkeys((*keys, names.TEMPLATE_HASH)))
    return rule


def _honouring_taints(target: Patchable) -> Fix | None:
    keys = [it.topology_key for it in target.pod.spec.constraints if it.required and not it.honors_taints]
    return _to_constraints("sets nodeTaintsPolicy: Honor", target, keys, nodeTaintsPolicy="Honor")


def _without_min_domains(target: Patchable) -> Fix | None:
    keys = [it.topology_key for it in target.pod.spec.constraints if it.min_domains > 1]
    return _to_constraints("removes minDomains", target, keys, minDomains=None)


def _to_constraints(message: str, target: Patchable, keys: list[str], **fields: object) -> Fix | None:
    """A patch names a constraint by its key alone, so it cannot tell two on one key apart."""
    rules = [{"topologyKey": key, **fields} for key in keys if len(target.constraints_on(key)) == 1]
    return _to_spec(message, topologySpreadConstraints=rules) if rules else None


def _with_time_limit(target: Patchable) -> Fix:
    """Of the tolerations that match a taint, the first counts."""
    own = {"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute"}
    written = target.spec.get("tolerations") or ()
    others = [it for it in written if (it.get("key"), it.get("effect")) != (UNREACHABLE, "NoExecute")]
    message = f"tolerates an unreachable node for {_DEFAULT_SECONDS} seconds"
    return _to_spec(message, tolerations=[own | {"tolerationSeconds": _DEFAULT_SECONDS}, *others])


def _in_any_zone(target: Patchable) -> Fix | None:
    volumes, spec, changes = target.workload.replicas[0].volumes, target.spec, Json()
    if volumes.claims or volumes.in_tree or volumes.host_path:  # Its data may be why it names a zone.
        return None
    if selected := [key for key in spec.get("nodeSelector") or () if key in _ZONES]:
        changes["nodeSelector"] = dict.fromkeys(selected)
    if any(it.key in _ZONES for term in target.pod.spec.node_terms or () for it in term.match_expressions):
        terms = list(map(_without_zones, spec["affinity"]["nodeAffinity"][_REQUIRED]["nodeSelectorTerms"]))
        # An empty term would match no node, where every node is meant.
        changes["affinity"] = {
            "nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": terms} if all(terms) else None}
        }
    return _to_spec("lets it run in any zone", **changes) if changes else None


def _without_zones(term: Json) -> Json:
    kept = [each for each in term.get("matchExpressions") or () if each["key"] not in _ZONES]
    return {field: value for field, value in (term | {"matchExpressions": kept}).items() if value}


def _to_spec(message: str, **fields: object) -> Fix:
    return Fix(message, {"spec": {"template": {"spec": fields}}})


_BY_SETTING: dict[Setting, Callable[[Patchable], Fix | None]] = {
    Setting.MIN_DOMAINS: _without_min_domains,
    Setting.NODE_TAINTS_POLICY: _honouring_taints,
    Setting.TOLERATIONS: _with_time_limit,
    Setting.NODE_SELECTOR: _in_any_zone,
}
