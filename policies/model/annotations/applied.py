"""The `podspread.dev/applied` annotation: it records which of a pod's rules admission added."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import takewhile
from typing import Self, TypeVar

import msgspec
from msgspec.structs import replace

from podspread.policies import names
from podspread.policies.model import AffinityTerm, Pod, Spec
from podspread.policies.model.selectors import NodeTerm, Requirement
from podspread.policies.model.spec import Constraint, Rule, SpreadMethod, Strength

VERSION = 1
# Always true. In a term of required node affinity, it separates the author's expressions from ours.
NARROWED = Requirement(names.NARROWED, "DoesNotExist")
_R = TypeVar("_R", bound=Rule)


class AddedRule(msgspec.Struct, frozen=True, rename="camel"):
    topology_key: str
    method: SpreadMethod
    strength: Strength

    @classmethod
    def of(cls, rule: Rule) -> Self:
        method = SpreadMethod.TOPOLOGY_SPREAD if isinstance(rule, Constraint) else SpreadMethod.ANTI_AFFINITY
        return cls(rule.topology_key, method, Strength.REQUIRED if rule.required else Strength.PREFERRED)


class Steered(msgspec.Struct, frozen=True, omit_defaults=True):
    move: str
    terms: tuple[int, ...]  # Positions in the preferred node affinity.
    nominee: str = ""  # The node to nominate before removing our scheduling gate.
    pinned: bool = False  # The pod has required rules that keep it off spot, or make it wait for a new node.


class Applied(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    version: int
    policy: str
    rules: tuple[AddedRule, ...] = ()
    steered: Steered | None = None
    independent: tuple[int, ...] = ()  # Positions in the preferred pod affinity of terms that were required.

    def dumps(self) -> str:
        return msgspec.json.encode(self).decode()


_EMPTY = Applied(version=VERSION, policy="")


def applied_to(pod: Pod) -> Applied:
    """Parses the pod's annotation. Anyone can write it, so an unreadable one is treated as absent."""
    text = pod.annotations.get(names.APPLIED)
    return _loads(text) if text and len(text) < 4096 else _EMPTY


@lru_cache(maxsize=256)
def _loads(text: str) -> Applied:
    try:
        applied = msgspec.json.decode(text, type=Applied)
    except (ValueError, RecursionError):
        return _EMPTY
    return applied if applied.version == VERSION else _EMPTY


def steering_move(pod: Pod) -> str | None:
    """The id of the move for which admission steered the pod."""
    steered = applied_to(pod).steered
    return steered.move if steered else None


def is_pinned(pod: Pod) -> bool:
    steered = applied_to(pod).steered
    return bool(steered and steered.pinned)


def narrowed(terms: tuple[NodeTerm, ...] | None, requirements: Iterable[Requirement]) -> tuple[NodeTerm, ...]:
    """Terms are alternatives, so each gets all the requirements. An empty one must stay empty."""
    added = (NARROWED, *requirements)
    if terms is None:
        return (NodeTerm(added),)
    return tuple(
        term if term == NodeTerm() else replace(term, match_expressions=(*term.match_expressions, *added))
        for term in terms
    )


def as_pinned(pod: Pod, requirements: Iterable[Requirement]) -> Pod:
    """For the filters. By default a spread constraint counts only on the nodes that a pin allows."""
    return replace(pod, spec=replace(pod.spec, node_terms=narrowed(pod.spec.node_terms, requirements)))


def authored(pod: Pod) -> Spec:
    """The pod's spec as it was before admission."""
    applied, spec = applied_to(pod), pod.spec
    if applied is _EMPTY:
        return spec
    steering = set(applied.steered.terms if applied.steered else ())
    return replace(
        spec,
        constraints=_without(applied.rules, spec.constraints),
        anti_affinity=_without(applied.rules, spec.anti_affinity),
        node_preferences=tuple(each for at, each in enumerate(spec.node_preferences) if at not in steering),
        affinity=_restore_required(spec.affinity, applied.independent),
        node_terms=_authored_node_terms(pod) if applied.independent or is_pinned(pod) else spec.node_terms,
    )


def _without(added: tuple[AddedRule, ...], rules: tuple[_R, ...]) -> tuple[_R, ...]:
    left, kept = list(added), []
    for rule in reversed(rules):  # Ours come after the author's.
        if (noted := AddedRule.of(rule)) in left:
            left.remove(noted)
        else:
            kept.append(rule)
    return tuple(reversed(kept))


def _restore_required(
    terms: tuple[AffinityTerm, ...], positions: tuple[int, ...]
) -> tuple[AffinityTerm, ...]:
    required = [term for term in terms if term.required]
    preferred = list(enumerate(term for term in terms if not term.required))
    required += [replace(term, weight=None) for at, term in preferred if at in positions]
    return (*required, *(term for at, term in preferred if at not in positions))


def _authored_node_terms(pod: Pod) -> tuple[NodeTerm, ...] | None:
    """Strips what we appended to each node affinity term when we ungated the pod: NARROWED and all after."""
    if pod.spec.node_terms is None:
        return None
    terms = tuple(
        replace(term, match_expressions=tuple(takewhile(NARROWED.__ne__, term.match_expressions)))
        for term in pod.spec.node_terms
    )
    all_ours = terms == (NodeTerm(),) and terms != pod.spec.node_terms
    return None if all_ours else terms
