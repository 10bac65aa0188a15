"""The kinds of object that podspread keeps for itself. The core's are in `policies.kinds`."""

from podspread.policies.kinds import Kind

CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
SECRET = Kind("v1", "Secret", "secrets")
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")
WEBHOOK_CONFIGURATION = Kind(
    "admissionregistration.k8s.io/v1",
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations",
    namespaced=False,
)
CLUSTER_ROLE = Kind("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", namespaced=False)
REPORT_KINDS = (  # The second is the first one's forerunner. Their fields are the same.
    Kind("openreports.io/v1alpha1", "Report", "reports"),
    Kind("wgpolicyk8s.io/v1alpha2", "PolicyReport", "policyreports"),
)
