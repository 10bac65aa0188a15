"""The fewest nodes, like ones that are left, that give room to the pods that lack it."""

from typing import Any, NamedTuple


class NodesToAdd(NamedTuple):
    like: str  # A node that is left.
    number: int
    message: str  # As in "2 m6i.xlarge in pool data, zone b".
    contended: bool = False  # They may be too few if the scheduler chooses other nodes.

    def to_dict(self) -> dict[str, Any]:
        return {"like": self.like, "count": self.number, "message": self.message, "contended": self.contended}
