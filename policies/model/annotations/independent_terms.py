"""Required pod-affinity terms that different pods may meet (`podspread.dev/affinity-terms: independent`).

Admission rewrites them as preferred terms, so the scheduler no longer enforces them. podspread does instead.
"""

from msgspec.structs import replace

from podspread.policies import names
from podspread.policies.model import AffinityTerm, Pod
from podspread.policies.model.annotations.applied import VERSION, Applied, applied_to
from podspread.policies.model.spec import MAX_WEIGHT


def asks_for_independence(pod: Pod) -> bool:
    asked = pod.annotations.get(names.AFFINITY_TERMS) == "independent"
    return asked and not pod.node and any(term.required for term in pod.spec.affinity)


def independent_terms(pod: Pod) -> tuple[AffinityTerm, ...]:
    """The terms of an admitted pod that podspread enforces, each separately."""
    if not pod.spec.affinity or not (positions := applied_to(pod).independent):
        return ()
    preferred = (term for term in pod.spec.affinity if not term.required)
    return tuple(term for at, term in enumerate(preferred) if at in positions)


def loosened_positions(pod: Pod) -> tuple[int, ...]:
    """The indexes of the independent terms, once the required terms are appended to the preferred ones."""
    preferred = sum(not term.required for term in pod.spec.affinity)
    # Admission is called again when a later webhook has added a term.
    earlier = (at for at in applied_to(pod).independent if at < preferred)
    return (*earlier, *range(preferred, len(pod.spec.affinity)))


def loosened(pod: Pod) -> Pod:
    """The pod with its required terms made independent."""
    terms = sorted(pod.spec.affinity, key=lambda term: term.required)
    affinity = tuple(replace(term, weight=MAX_WEIGHT) if term.required else term for term in terms)
    note = Applied(version=VERSION, policy="", independent=loosened_positions(pod))
    annotations = {**pod.annotations, names.APPLIED: note.dumps()}
    return replace(pod, spec=replace(pod.spec, affinity=affinity), annotations=annotations)


def as_admitted(pod: Pod) -> Pod:
    """Applies the annotation to a manifest, as admission would. A pod that exists already is unchanged."""
    return loosened(pod) if not pod.uid and asks_for_independence(pod) else pod
