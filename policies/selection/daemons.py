"""Which pods are daemon pods, and which of them still need Cluster Autoscaler's annotations."""

from podspread.policies import names
from podspread.policies.config.schema import Config, Mode
from podspread.policies.model import Pod


def belongs_to_node(pod: Pod, config: Config) -> bool:
    """A drain leaves a daemon pod or a static pod where it is, and a new node gets its own."""
    return names.MIRROR in pod.annotations or is_daemon(pod, config)


def is_daemon(pod: Pod, config: Config) -> bool:
    # Cluster Autoscaler checks only the kind, so a DaemonSet of any API group counts.
    if pod.controller and pod.controller.bare_kind == "DaemonSet":
        return True
    marked = bool(pod.annotations) and any(pod.annotations.get(mark) == "true" for mark in names.DAEMON_MARKS)
    return marked or _is_custom_daemon(pod, config)


def missing_marks(pod: Pod, config: Config) -> dict[str, str]:
    """The annotations that a custom daemon pod still lacks."""
    if config.mode is Mode.OBSERVE or not _is_custom_daemon(pod, config):
        return {}
    if pod.labels.get(names.POLICY) == names.NO_POLICY or names.MIRROR in pod.annotations:
        return {}
    return {mark: "true" for mark in names.DAEMON_MARKS if mark not in pod.annotations}


def _is_custom_daemon(pod: Pod, config: Config) -> bool:
    if pod.controller and pod.controller.kind in config.daemons.owner_kinds:
        return True
    matches = config.daemons.match
    return bool(matches) and any(match.matches(pod.namespace, pod.labels) for match in matches)
