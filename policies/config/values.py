"""Merges a values file as Helm does, and lists the keys that only the chart reads."""

from typing import Any

CHART_KEYS = (
    "admissionPolicy",
    "affinity",
    "certs",
    "cleanup",
    "enabled",
    "fullnameOverride",
    "global",
    "grafanaDashboard",
    "image",
    "imagePullSecrets",
    "nameOverride",
    "networkPolicy",
    "nodeSelector",
    "ownerReferenceRights",
    "podAnnotations",
    "podDisruptionBudget",
    "podLabels",
    "podSecurityContext",
    "priorityClassName",
    "prometheusRule",
    "service",
    "serviceMonitor",
    "tolerations",
    "webhook",
)
CHART_RECONCILER_KEYS = ("replicas", "resources")


def merged(defaults: Any, values: Any) -> Any:
    """Mappings merge key by key. Anything else, a list or a null too, replaces the default."""
    if not isinstance(defaults, dict) or not isinstance(values, dict):
        return values
    return defaults | {key: merged(defaults.get(key), value) for key, value in values.items()}
