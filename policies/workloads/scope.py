"""What it takes to find a cluster's workloads: its objects, and the policies that choose among them."""

import msgspec

from podspread.policies import names
from podspread.policies.config.schema import Config, Policy
from podspread.policies.model import STATEFUL_SET, Owner, OwnerRef, Pod
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.selection.policy import choose


class Scope(msgspec.Struct, frozen=True, kw_only=True):
    snapshot: Snapshot
    config: Config
    trial_policy: str | None = None  # Applies in namespaces that have no policy label.

    def namespace_policy(self, namespace: str) -> str | None:
        return self.snapshot.namespace_labels(namespace).get(names.POLICY, self.trial_policy)

    def policy_of(self, pod: Pod) -> Policy | None:
        return choose(pod, self.config, self.namespace_policy(pod.namespace))

    def stateful_set(self, namespace: str, name: str) -> Owner | None:
        return self.snapshot.owner(OwnerRef(namespace, STATEFUL_SET, name))
