"""Bounds the work that admission does for one pod.

The work is estimated before it is done, so a pod gets the same answer however busy the machine is.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import msgspec
from msgspec.structs import astuple

from podspread.policies.errors import InputError
from podspread.policies.model import Node, NodeSet, NodeTerm, Pod, Rule, Spec
from podspread.policies.model.decoding import wire
from podspread.policies.model.decoding.decode import Json

# A step is about a microsecond. A usual pod takes a few hundred.
MAX_STEPS = 50_000
# These two apply to the fields that admission reads. The first fits 256 KiB of annotations, all escaped.
MAX_BYTES = 2 * 2**20
MAX_VALUES = 25_000

_COSTLY_STEPS = 2_000
_COSTLY_TURN = threading.RLock()  # One for the process, like the GIL that it rations.
_ALWAYS_DECODED = 2 * MAX_VALUES  # A value takes at least two bytes.
_USUAL_TOLERATIONS = 16
_PASSES_OVER_RULES = 20  # How often admission goes through a pod's own rules.


class TooCostlyError(Exception):
    """The pod would take more time or memory than one pod may."""


class TurnTakenError(Exception):
    """Another costly pod is being worked on. `in_turn` catches this."""


def _undecoded(struct: type[msgspec.Struct], *, without: tuple[str, ...] = ()) -> Any:
    """A type with the same fields, each left as JSON."""
    names = (name for name in struct.__struct_encode_fields__ if name not in without)
    fields = [(name, msgspec.Raw, msgspec.Raw()) for name in names]
    return msgspec.defstruct(struct.__name__, fields, omit_defaults=True)


_Outline = msgspec.defstruct(
    "Pod",
    [
        ("metadata", _undecoded(wire.Metadata) | None, None),
        ("spec", _undecoded(wire.PodSpec, without=("containers", "initContainers", "volumes")) | None, None),
    ],
    omit_defaults=True,
)
_decode_outline = msgspec.json.Decoder(_Outline).decode


def trimmed(pod: Json) -> Json:
    """A large pod without the fields that admission does not read. Raises TooCostlyError if much remains."""
    if len(pod) <= _ALWAYS_DECODED:
        return pod
    try:
        outline = _decode_outline(pod)
    except (ValueError, RecursionError) as error:
        raise InputError(str(error)) from None
    fields = (field for part in astuple(outline) if part for field in astuple(part))
    if sum(map(len, fields)) > MAX_BYTES:
        raise TooCostlyError(f"its metadata and scheduling fields are larger than {MAX_BYTES >> 20} MiB")
    if _values(json := msgspec.json.encode(outline)) > MAX_VALUES:
        raise TooCostlyError(f"its metadata and scheduling fields have more than {MAX_VALUES:,} values")
    return json


def _values(json: bytes) -> int:
    """Count the commas and opening brackets outside strings. Far past the limit, count those inside too."""
    unescaped = json.replace(b"\\\\", b"").replace(b'\\"', b"")
    outside_strings = b"".join(unescaped.split(b'"', 4 * MAX_VALUES)[::2])
    return sum(map(outside_strings.count, b",[{"))


def turn_for(pod: Pod, nodes: NodeSet | None) -> AbstractContextManager[object]:
    """Hold this while choosing the pod's rules. Raises TooCostlyError if that would take over MAX_STEPS.

    Costly pods take turns, so that together they have no more of the processor than any one other pod.
    It never waits for one, but raises TurnTakenError.
    """
    steps = {
        "labels": _label_steps(pod),
        "spread constraints and pod affinity terms": _rule_steps(pod.spec),
        "node selectors": _node_selector_steps(pod.spec),
        "node affinity terms with Gt or Lt": _comparison_steps(pod.spec, nodes) if nodes else 0,
        "tolerations": _toleration_steps(pod.spec, nodes) if nodes else 0,
    }
    if (total := sum(steps.values())) > MAX_STEPS:
        raise TooCostlyError(f"it has too many {max(steps, key=steps.__getitem__)}")
    return _free_turn() if total > _COSTLY_STEPS else nullcontext()


def in_turn(answer: Callable[[], bytes]) -> bytes:
    """Call `answer`, and again if it had to wait for a turn. Meanwhile it holds nothing that others need."""
    with suppress(TurnTakenError):
        return answer()
    with _COSTLY_TURN:
        return answer()


@contextmanager
def _free_turn() -> Iterator[None]:
    if not _COSTLY_TURN.acquire(blocking=False):
        raise TurnTakenError
    try:
        yield
    finally:
        _COSTLY_TURN.release()


def _label_steps(pod: Pod) -> int:
    """A guessed sibling selector repeats the labels in each rule, so their length counts too."""
    return 8 * len(pod.labels) + sum(map(len, (*pod.labels, *pod.labels.values()))) // 2


def _rule_steps(spec: Spec) -> int:
    rules: tuple[Rule, ...] = (*spec.constraints, *spec.affinity, *spec.anti_affinity)
    if not rules:
        return 0
    selectors = (rule.selector for rule in rules if rule.selector)
    requirements = sum(1 + len(each.values) // 50 for it in selectors for each in it.requirements)
    keys = sum(len(rule.match_label_keys) for rule in rules)
    keys += sum(len(term.mismatch_label_keys) for term in (*spec.affinity, *spec.anti_affinity))
    return _PASSES_OVER_RULES * (len(rules) + requirements + keys) + len(rules) ** 2 // 4


def _node_terms(spec: Spec) -> tuple[NodeTerm, ...]:
    return (*(spec.node_terms or ()), *(each.preference for each in spec.node_preferences))


def _node_selector_steps(spec: Spec) -> int:
    in_terms = sum(1 + len(term.match_expressions) + len(term.match_fields) for term in _node_terms(spec))
    return 5 * (len(spec.node_selector.requirements) + in_terms)


def _comparison_steps(spec: Spec, nodes: NodeSet) -> int:
    """Other operators are looked up in an index. These are tried on every value that the label has."""
    if not (spec.node_terms or spec.node_preferences):
        return 0
    expressions = (it for term in _node_terms(spec) for it in term.match_expressions)
    keys = (it.key for it in expressions if it.operator in ("Gt", "Lt"))
    return sum(len(nodes.domains(key)) * count for key, count in Counter(keys).items())


def _toleration_steps(spec: Spec, nodes: NodeSet) -> int:
    """One with a key and a value is looked up. Others are tried on each taint of their key, or of any key."""
    tried = [it for it in spec.tolerations if not (it.key and it.operator in ("", "Equal"))]
    if len(tried) <= _USUAL_TOLERATIONS and all(it.operator == "Exists" for it in tried):
        return 2 * len(spec.tolerations)  # Counting the taints would visit every node.
    taints = {taint for node in nodes.having(_is_tainted) for taint in node.taints}
    by_key = Counter(taint.key for taint in taints) + Counter({"": len(taints)})
    comparisons = sum(by_key[it.key] * (1 if it.operator == "Exists" else 2) for it in tried)
    return 2 * len(spec.tolerations) + comparisons


def _is_tainted(node: Node) -> bool:
    return bool(node.taints)
