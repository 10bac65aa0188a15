"""What the checks of an installation have found."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from podspread.policies.errors import InputError
from podspread.webhook.cluster.errors import ApiError, ClusterError

_MOST_NAMED = 5


def first_few(subjects: list[str]) -> str:
    more = f" and {len(subjects) - _MOST_NAMED} more" if len(subjects) > _MOST_NAMED else ""
    return ", ".join(sorted(subjects)[:_MOST_NAMED]) + more


class Problem(NamedTuple):
    message: str
    advice: str


@dataclass
class Health:
    """None stands for what is not known."""

    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # Worth knowing, but no fault of the installation.
    webhook_reached: bool | None = None
    certificate_expires: float | None = None
    leader: str | None = None
    reconcilers_since: float | None = None  # When the oldest of their pods was created.
    drilled_at: float | None = None

    def problem(self, message: str, advice: str) -> None:
        self.problems.append(Problem(message, advice))

    @contextmanager
    def checking(self, question: str, *, needs: str) -> Iterator[None]:
        """A check that cannot be made is a problem, so that "healthy" is never a guess."""
        try:
            yield
        except (ClusterError, InputError) as error:
            if isinstance(error, ApiError) and error.status == 401:
                raise
            if isinstance(error, ApiError) and error.status == 403:
                advice = f"Use an account that may {needs}."
                self.problem(f"cannot tell {question}: {error.message or error}", advice)
            else:
                self.problem(f"cannot tell {question}: {error}", "Try again.")
