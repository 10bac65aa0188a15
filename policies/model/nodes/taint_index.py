"""Finds the nodes that some tolerations do not open, without looking at every taint of the cluster."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import count

from podspread.policies.model.spec import Taint, Toleration

# The webhook is asked about pods that nobody has validated, so the cache is bounded by size.
_MOST_BYTES = 2 * 2**20
_BYTES_OF_ANSWER, _BYTES_OF_TOLERATION = 1000, 300
_Layer = tuple[str, int]  # An effect, and a number.


class TaintIndex:
    """Taints are sorted into layers. Those of one layer have the same effect, and share no node.

    So taking the tolerated taints' nodes out of each layer leaves the nodes that have any other taint.
    """

    def __init__(self, nodes_by_taint: Mapping[Taint, int]) -> None:
        self._nodes = nodes_by_taint
        self._layers: defaultdict[_Layer, int] = defaultdict(int)
        self._layer_of: dict[Taint, _Layer] = {}
        self._by_key: dict[str, dict[str, list[Taint]]] = {}  # Then by value.
        self._answers: dict[tuple[tuple[Toleration, ...], tuple[str, ...]], int] = {}
        self._bytes = 0
        for taint, bits in nodes_by_taint.items():
            layer = next((taint.effect, at) for at in count() if not self._layers[taint.effect, at] & bits)
            self._layers[layer] |= bits
            self._layer_of[taint] = layer
            self._by_key.setdefault(taint.key, {}).setdefault(taint.value, []).append(taint)

    def refusing(self, tolerations: tuple[Toleration, ...], effects: tuple[str, ...]) -> int:
        """The bitmap of the nodes that have a taint of these effects which is not tolerated."""
        if (bits := self._answers.get((tolerations, effects))) is None:
            if self._bytes >= _MOST_BYTES:
                self._answers, self._bytes = {}, 0
            self._bytes += _BYTES_OF_ANSWER + sum(map(_size, tolerations))
            bits = self._answers[tolerations, effects] = self._refusing(tolerations, effects)
        return bits

    def _refusing(self, tolerations: Iterable[Toleration], effects: tuple[str, ...]) -> int:
        left, refusing = dict(self._layers), 0
        for toleration in tolerations:
            for taint in filter(toleration.tolerates, self._named_by(toleration)):
                left[self._layer_of[taint]] &= ~self._nodes[taint]
        for (effect, _), bits in left.items():
            if effect in effects:
                refusing |= bits
        return refusing

    def _named_by(self, toleration: Toleration) -> Iterator[Taint]:
        for key in [toleration.key] if toleration.key else self._by_key:
            by_value = self._by_key.get(key, {})
            for value in [toleration.value] if toleration.operator in ("", "Equal") else by_value:
                yield from by_value.get(value, ())


def _size(toleration: Toleration) -> int:
    texts = toleration.key, toleration.operator, toleration.value, toleration.effect
    return _BYTES_OF_TOLERATION + sum(map(len, texts))
