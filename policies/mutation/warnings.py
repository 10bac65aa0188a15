"""Gives `plan` the warnings that admission would send, for every workload of a cluster."""

from collections.abc import Iterable

from msgspec.structs import replace

from podspread.policies.config.schema import Config, Inject, Policy
from podspread.policies.model import Pod, Spec, Strength
from podspread.policies.mutation.changes import Facts, changes_to
from podspread.policies.mutation.existing_rules import broken_rule_warnings


def admission_warnings(pod: Pod, spec: Spec, policy: Policy, config: Config, facts: Facts) -> Iterable[str]:
    """What `changes_to(...).warnings` would be, but it skips that costly call wherever it can.

    `spec` is the pod's spec without the rules that admission added.
    """
    if spec.affinity or _forces_a_rule(policy):
        return changes_to(pod, policy, config, facts).warnings
    if spec.constraints or spec.anti_affinity:
        return broken_rule_warnings(replace(pod, spec=spec), facts.nodes and facts.nodes.usable_by(spec))
    return ()


def _forces_a_rule(policy: Policy) -> bool:
    """Whether the policy has a required or `inject: always` entry. No other entry causes a warning."""
    return any(it.strength is Strength.REQUIRED or it.inject is Inject.ALWAYS for it in policy.spread)
