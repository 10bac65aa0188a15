"""The ways in which talking to the cluster fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


class ClusterError(Exception):
    """Any failure to talk to the cluster. The message is fit to show to a user."""

    retry_after: float = 0.0
    """How many seconds the server asked us to wait. Until then, the same request fails without being sent."""


class StreamCut(ClusterError):
    """The connection broke while a watch was being read, as when a load balancer closes it."""


@dataclass(eq=False)
class ApiError(ClusterError):
    """The API server answered with an error status."""

    request: str
    status: int
    reason: str = ""
    message: str = ""
    causes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    continue_token: str = ""
    retry_after: float = 0.0

    def __str__(self) -> str:
        said = f"the API server answered {self.status} to {self.request}: {self.message or self.reason}."
        advice = " Check the credentials in your kubeconfig, or log in again."
        return said + advice if self.status == 401 else said


@contextmanager
def suppress_status(*statuses: int) -> Iterator[None]:
    """Like `contextlib.suppress`, for an ApiError with one of these statuses."""
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise
