"""Which of a drill's findings fail a check, as `--fail-on` names them."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from podspread.policies.drills.report import Drill, Effect, Failure


class Concern(NamedTuple):
    """One thing that a check has found."""

    check: str
    subject: str  # A workload, or a part of the cluster.
    message: str
    key: str = ""  # The topology key of the loss.
    harm: tuple[int, ...] = (1,)  # A concern has worsened if each of these has grown.
    lone: bool = False
    accepted: bool = False
    domain: str = ""  # Of the loss.

    @property
    def fails(self) -> bool:
        """Nothing can be expected of a lone replica, and an accepted risk is meant."""
        return not (self.lone or self.accepted)


def concerns(drill: Drill, checks: Collection[str]) -> Iterator[Concern]:
    return (each for name in checks for failure in drill.failures for each in CHECKS[name](failure))


def fails(drill: Drill, checks: Collection[str]) -> bool:
    return any(each.fails for each in concerns(drill, checks))


def _down(failure: Failure) -> Iterator[Concern]:
    for each in failure.cluster:
        if not each.passing:
            subject, message = f"{each.reason.value} {each.name}", _on(failure, each.message, each.advice)
            yield Concern(
                "down", subject, message, failure.key, accepted=each.accepted, domain=failure.domain
            )
    for effect in failure.effects:
        if effect.stops:
            what = "it goes down" if effect.is_down else "it loses its quorum"
            yield _about(effect, "down", _on(failure, what, effect.advice), failure, 1 + effect.is_down)


def _budget(failure: Failure) -> Iterator[Concern]:
    for effect in failure.effects:
        if effect.budget:
            what = f"it falls below its budget {effect.budget}"
            yield _about(effect, "budget", _on(failure, what, effect.advice), failure, 1)


def _stuck(failure: Failure) -> Iterator[Concern]:
    for effect in failure.effects:
        if stuck := effect.stuck:
            what = f"it has {len(stuck)} of {effect.replicas} stuck: {stuck[0].message}"
            message = _on(failure, what, stuck[0].advice)
            # Scaling out may leave more replicas stuck, but that is no worse while more also run.
            yield _about(effect, "stuck", message, failure, len(stuck), 1 - effect.recovered)


def _affected(failure: Failure) -> Iterator[Concern]:
    for each in failure.affected:
        subject = f"{each.need.workload.owner} needs {each.service}"
        message = _on(failure, "that Service is down", "")
        accepted = bool(each.accepted)
        yield Concern("affected", subject, message, failure.key, accepted=accepted, domain=failure.domain)


def _about(effect: Effect, check: str, message: str, failure: Failure, *harm: int) -> Concern:
    lone, accepted = effect.peers.replicas <= 1, bool(effect.accepted)
    return Concern(
        check, str(effect.workload.owner), message, failure.key, harm, lone, accepted, failure.domain
    )


def _on(failure: Failure, what: str, advice: str) -> str:
    lost = "the spot nodes" if failure.is_spot else f"{failure.key.rpartition('/')[2]} {failure.domain}"
    return f"Without {lost}, {what}. {advice}".rstrip()


CHECKS: dict[str, Callable[[Failure], Iterator[Concern]]] = {
    "down": _down,
    "budget": _budget,
    "stuck": _stuck,
    "affected": _affected,
}
