"""The labels, annotations and gates that podspread reads or writes. Nothing else lives here."""

# Labels
POLICY = "podspread.dev/policy"
NO_POLICY = "none"
PROBE = "podspread.dev/probe"
NARROWED = "podspread.dev/narrowed"  # Never on a node; see applied.NARROWED.
SPOT = "podspread.dev/spot"  # Never on a node. It stands for `spotNodes` where a topology key is expected.
HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
OS = "kubernetes.io/os"
ARCH = "kubernetes.io/arch"
KARPENTER_POOLS = ("karpenter.sh/nodepool", "karpenter.sh/provisioner-name")
NAMESPACE_NAME = "kubernetes.io/metadata.name"
TEMPLATE_HASH = "pod-template-hash"
STATEFUL_REVISION = "controller-revision-hash"
STATEFUL_ORDINALS = frozenset({"statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index"})

# Annotations that users write
DO_NOT_EVICT = "podspread.dev/do-not-evict"
PAUSED = "podspread.dev/paused"
EXTRA_SKEW = "podspread.dev/extra-skew"
MIN_ON_DEMAND = "podspread.dev/min-on-demand"
AFFINITY_TERMS = "podspread.dev/affinity-terms"
EXCLUDE = "podspread.dev/exclude"
QUORUM = "podspread.dev/quorum"
NEEDS = "podspread.dev/needs"
ACCEPT_RISK = "podspread.dev/accept-risk"

# Annotations that podspread writes
APPLIED = "podspread.dev/applied"
LEAVING = "podspread.dev/leaving"
TOUCHED = "podspread.dev/touched"
OWN_DELETION_COST = "podspread.dev/deletion-cost"
OWN_DELETION_COST_PREFIX = "v1:"  # Its value is this format version, then the cost that we set.
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
DAEMON_MARKS = (
    "cluster-autoscaler.kubernetes.io/is-daemonset-pod",
    "cluster-autoscaler.kubernetes.io/daemonset-pod",  # The one that Cluster Autoscaler reads.
)

# Other tools' annotations
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
SAFE_LOCAL_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
PREFER_NO_EVICTION = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
MIRROR = "kubernetes.io/config.mirror"

# Scheduling gates
STEERING_GATE = "podspread.dev/steering"
AFFINITY_GATE = "podspread.dev/affinity"

# The admission warning that answers a probe.
PROBE_ANSWER = "podspread: the webhook is reachable"
