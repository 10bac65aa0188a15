"""What manifests add to a cluster's risks: what they force, and what they leave to chance.

Scoring is not modelled, so their pods are placed twice: as far apart as the rules and the room allow, and
as close together. A check fails only if it fails both times. For nodes that are lost at once, such as
the spot nodes, they are placed twice more: off those where they can be, and on them. On spot, a floor then
brings its moves.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from podspread.policies.applying.floors import Planner, after_moves_for_floors
from podspread.policies.applying.manifests import Manifests
from podspread.policies.applying.placing import Luck, Risk
from podspread.policies.applying.rollout import RolledOut, rolled_out
from podspread.policies.applying.wanted import as_running, restarted
from podspread.policies.drills.checks import Concern
from podspread.policies.drills.losses import Loss
from podspread.policies.reasons import listed
from podspread.policies.workloads.scope import Scope

Check = Callable[[], Iterable[Concern]]  # Judges the snapshot as it then stands.
_Identity = tuple[str, str, str]


class Verdict(NamedTuple):
    forced: list[Concern]  # One for each check, subject and topology key.
    by_chance: list[Concern]
    warnings: list[str]

    def to_dict(self) -> dict[str, object]:
        def entries(concerns: list[Concern]) -> list[dict[str, str | None]]:
            return [
                {
                    "check": it.check,
                    "subject": it.subject,
                    "topologyKey": it.key or None,
                    "message": it.message,
                }
                for it in concerns
            ]

        return {"forced": entries(self.forced), "leftToChance": entries(self.by_chance)}


class Question(NamedTuple):
    """What is asked of each placement."""

    check: Check
    keys: Sequence[str] = ()  # The topology keys that matter, the widest first.
    at_once: Sequence[Loss] = ()
    planner: Planner | None = None  # For the loss of the spot nodes. Without it, no floor counts.

    def loss_of(self, concern: Concern) -> Loss | None:
        """The one of `at_once` that the concern is about, if any."""
        same_key = (each for each in self.at_once if each.key == concern.key)
        return next((each for each in same_key if each.is_spot or each.domain == concern.domain), None)


def judge(manifests: Manifests, scope: Scope, question: Question) -> Verdict:
    """The snapshot is left as it was."""
    nothing, snapshot = Manifests([], [], []), scope.snapshot
    trials = _trials(nothing, manifests, scope, question)
    if any(each.minimum and each.minimum < each.replicas for each in manifests.workloads):
        # Today's replicas need the most room, but a quiet night's are the easiest to lose.
        before = [  # During a rollout no one template is the cluster's, so the manifest's stands in.
            (as_running(each.ref, snapshot) or each)._replace(replicas=each.old_minimum)
            for each in manifests.workloads
            if each.old_minimum and snapshot.owner(each.ref)
        ]
        after = [each._replace(replicas=each.minimum or each.replicas) for each in manifests.workloads]
        quiet = nothing._replace(workloads=before), manifests._replace(workloads=after)
        trials += _trials(*quiet, scope, question, note=" This is at the autoscalers' minimum.")
    forced = {_identity(it): it for each in reversed(trials) for it in each.forced}
    by_chance = {_identity(it): it for each in reversed(trials) for it in each.by_chance}
    by_chance = {key: it for key, it in by_chance.items() if key not in forced}
    warnings = [*manifests.warnings, *trials[0].warnings]
    return Verdict(list(forced.values()), list(by_chance.values()), warnings)


def _trials(
    before: Manifests, after: Manifests, scope: Scope, question: Question, note: str = ""
) -> list[Verdict]:
    """The best luck against a zone's loss need not be the best against spot's, so each has its own trial."""
    return [_trial(before, after, scope, question, loss, note) for loss in (None, *question.at_once)]


def _trial(
    before: Manifests, after: Manifests, scope: Scope, question: Question, loss: Loss | None, note: str
) -> Verdict:
    """Judges this loss, or else all that is about none of `question.at_once`."""
    risks: Sequence[Risk] = [loss.nodes, *question.keys] if loss else question.keys

    def check() -> Iterator[Concern]:
        return (each for each in question.check() if question.loss_of(each) is loss)

    @contextmanager
    def cluster(manifests: Manifests, luck: Luck) -> Iterator[RolledOut]:
        with rolled_out(manifests, scope, luck, risks) as rolled, ExitStack() as stack:
            if question.planner and luck is Luck.STACKED and loss and loss.is_spot:
                tops = (each.ref for each in manifests.workloads)
                stack.enter_context(after_moves_for_floors(tops, scope, question.planner))
            yield rolled

    with cluster(before, Luck.SPREAD):
        old = _harms(check())
        owners = ((each, scope.snapshot.owner(each.ref)) for each in after.workloads)
        shrunk = {str(each.ref) for each, owner in owners if owner and each.replicas < owner.replicas}
        # A risk that only bad luck had brought is new once a changed template, or a lone replica, forces it.
        at_risk = {subject for _, subject, _ in old}
        again = (restarted(each, scope.snapshot) for each in after.workloads if str(each.ref) in at_risk)
        luckier = {str(each.ref): each for each in again if each}
    if luckier:
        others = (each for each in before.workloads if str(each.ref) not in luckier)
        with cluster(before._replace(workloads=[*others, *luckier.values()]), Luck.SPREAD) as rolled:
            # Pods that found no node again prove nothing.
            judged = luckier.keys() - {each.subject for each in rolled.concerns}
            unavoidable = _harms(check())
        old = {key: it for key, it in old.items() if key[1] not in judged or key in unavoidable}

    def is_added(concern: Concern) -> bool:
        # A lone replica is excused, but not the change that makes it one.
        counts = concern.fails or (concern.subject in shrunk and not concern.accepted)
        return counts and all(_is_worse(concern.harm, each) for each in old.get(_identity(concern), ()))

    found = {}
    for luck in (Luck.STACKED, Luck.SPREAD):
        with cluster(after, luck) as rolled:
            added = filter(is_added, [*(() if loss else rolled.concerns), *check()])
            found[luck] = {
                _identity(it): it._replace(message=it.message + note, lone=False) for it in reversed([*added])
            }
    # Who lacks room may differ from one placement to the next, so the subject need not be the same.
    unlucky = {(it.check, it.key) for it in found[Luck.STACKED].values()}
    forced = [it for it in found[Luck.SPREAD].values() if (it.check, it.key) in unlucky]
    by_chance = [it for it in (found[Luck.STACKED] | found[Luck.SPREAD]).values() if it not in forced]
    return Verdict(sorted(forced), sorted(by_chance), list(_warnings(rolled)))


def _warnings(rolled: RolledOut) -> Iterator[str]:
    if claims := rolled.new_claims:
        yield f"new claims are taken to get a disk in their first pod's zone: {listed(claims, most=3)}"
    if hanging := rolled.would_hang:
        yield (
            "no rollout of these is seen to start, but one would hang, as they may "
            f"delete no old pod and have no room for one more: {', '.join(hanging)}. "
            "Set maxUnavailable to 1"
        )


def _harms(concerns: Iterable[Concern]) -> dict[_Identity, set[tuple[int, ...]]]:
    found: dict[_Identity, set[tuple[int, ...]]] = {}
    for each in concerns:
        found.setdefault(_identity(each), set()).add(each.harm)
    return found


def _identity(concern: Concern) -> _Identity:
    """Without the domain: a risk that moves from one zone to another is not new."""
    return concern.check, concern.subject, concern.key


def _is_worse(new: tuple[int, ...], old: tuple[int, ...]) -> bool:
    return all(now > before for now, before in zip(new, old, strict=True))
