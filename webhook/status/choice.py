"""Which moves `status` is asked about: all, a namespace's, a workload's or a pod's."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple, Self

from podspread.policies.errors import InputError

_Move = dict[str, Any]  # As `status -o json` prints it.


class Choice(NamedTuple):
    namespace: str | None = None
    name: str | None = None  # Of a workload, an old pod or a replacement.

    @classmethod
    def parse(cls, argument: str | None, namespace: str | None) -> Self:
        """From `[NAMESPACE/]NAME` and `--namespace`."""
        if argument is None:
            return cls(namespace or None)
        *within, name = parts = argument.split("/")
        if len(within) > 1 or not all(parts):
            raise InputError(f"{argument!r} is not NAME or NAMESPACE/NAME, for a workload or a pod")
        if within and namespace and within != [namespace]:
            raise InputError(f"{argument!r} is not in namespace {namespace}; leave out --namespace")
        return cls(within[0] if within else namespace or None, name)

    def __str__(self) -> str:
        """To follow the word "move"."""
        return (f" of {self.name}" if self.name else "") + (
            f" in namespace {self.namespace}" if self.namespace else ""
        )

    def includes(self, move: _Move) -> bool:
        return self.namespace in (None, move["namespace"]) and self.name in (None, *_names(move))

    def why_nothing(self, moves: Sequence[_Move]) -> str | None:
        """What to say if the name matches none of these moves, which come oldest first.

        The pod may be long gone, so the cluster cannot tell a mistyped name from one that was never moved.
        """
        if not self.name or any(map(self.includes, moves)):
            return None
        where = f" in namespace {self.namespace}" if self.namespace else ""
        since = f", and the history goes back to {moves[0]['time']}" if moves else ""
        said = f"no known move is of a workload or pod called {self.name}{where}{since}."
        known = {name: f"{move['namespace']}/{name}" for move in moves for name in _names(move)}
        if similar := get_close_matches(self.name, known, n=1):
            said += f" The closest name is {known[similar[0]]}."
        return f"{said} To see why a workload is not moved, use podspread plan."


def _names(move: _Move) -> list[str]:
    return [name for name in (move["name"], move["pod"], move["replacement"]) if name]
