"""Which policy applies to a pod."""

from podspread.policies import names
from podspread.policies.config.schema import Config, Policy
from podspread.policies.model import Pod
from podspread.policies.selection.daemons import belongs_to_node


def choose(pod: Pod, config: Config, namespace_policy: str | None) -> Policy | None:
    """The pod's own label decides, then a policy's `match`, then the label of its namespace."""
    if belongs_to_node(pod, config):
        return None
    matching = config.matching(pod.namespace, pod.labels)
    name = _named(pod, matching, namespace_policy)
    policy = config.policies.get(name or "")
    return policy if policy and (not policy.match or name in matching) else None


def mistaken_label(pod: Pod, config: Config, namespace_policy: str | None) -> str | None:
    """Explain why the pod's or namespace's policy label selects no policy. None if the label is fine."""
    matching = config.matching(pod.namespace, pod.labels)
    name = _named(pod, matching, namespace_policy)
    if name is None or name == names.NO_POLICY:
        return None
    if (policy := config.policies.get(name)) is None:
        return f"{names.POLICY}={name} names no policy"
    if policy.match and name not in matching:
        return f"{names.POLICY}={name} names a policy that only its own match can choose"
    return None


def _named(pod: Pod, matching: list[str], namespace_policy: str | None) -> str | None:
    return pod.labels.get(names.POLICY, matching[0] if matching else namespace_policy)
