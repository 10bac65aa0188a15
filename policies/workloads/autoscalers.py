"""Whether a HorizontalPodAutoscaler would keep a surge's extra pod.

It counts the old pod and the replacement, and wants ceil(pods * usage / target) replicas. One more pod
takes its share of the CPU load, but brings its own memory, so on a memory target the count rises, and stays.
"""

from collections import defaultdict
from fractions import Fraction

import msgspec

from podspread.policies import kinds
from podspread.policies.errors import CannotPredict, InputError
from podspread.policies.model import Extra, Object, Owner, OwnerRef
from podspread.policies.model.quantity import parse_quantity
from podspread.policies.scheduler.view import ClusterView, Index

_TOLERATED = Fraction(9, 10)  # From this share of its target on, it keeps the replicas that it has.


class _Wire(msgspec.Struct, rename="camel", frozen=True):
    pass


class _Amount(_Wire, frozen=True):
    average_utilization: int | None = None
    average_value: str | int | float | None = None


class _Resource(_Wire, frozen=True):
    name: str = ""
    container: str = ""
    target: _Amount = _Amount()
    current: _Amount = _Amount()


class _Metric(_Wire, frozen=True):
    resource: _Resource | None = None
    container_resource: _Resource | None = None


class _Target(_Wire, frozen=True):
    kind: str = ""
    name: str = ""


class _Spec(_Wire, frozen=True):
    scale_target_ref: _Target = _Target()
    max_replicas: int = 0
    metrics: tuple[_Metric, ...] = ()


class _Status(_Wire, frozen=True):
    current_metrics: tuple[_Metric, ...] = ()


class _Autoscaler(_Wire, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()


def is_autoscaled(owner: Owner, snapshot: ClusterView) -> bool:
    """As far as the snapshot knows. One that is unreadable may be its own."""
    try:
        return bool(snapshot.index(_Autoscalers).of(owner.ref))
    except CannotPredict:
        return True


def autoscaler_keeping_extra_pod(owner: Owner, snapshot: ClusterView) -> str | None:
    """Its name. Usage that it has not measured is taken to be near the target. Raises CannotPredict."""
    if (keeps_above := Fraction(owner.replicas, owner.replicas + 1)) >= _TOLERATED:
        return None
    for name, found in snapshot.index(_Autoscalers).of(owner.ref):
        if found.spec.max_replicas > owner.replicas:
            current = _on_memory(found.status.current_metrics)
            for container, metric in _on_memory(found.spec.metrics).items():
                share = _share(current.get(container, _Resource()).current, metric.target)
                if share is None or share > keeps_above:
                    return name
    return None


def _on_memory(metrics: tuple[_Metric, ...]) -> dict[str, _Resource]:
    resources = (each.resource or each.container_resource for each in metrics)
    return {each.container: each for each in resources if each and each.name == "memory"}


def _share(current: _Amount, target: _Amount) -> Fraction | None:
    if target.average_utilization and current.average_utilization is not None:
        return Fraction(current.average_utilization, target.average_utilization)
    if target.average_value is None or current.average_value is None:
        return None
    try:
        return parse_quantity(current.average_value) / parse_quantity(target.average_value)
    except (InputError, ZeroDivisionError):
        return None


class _Autoscalers(Index):
    """A change to one autoscaler, which comes every few seconds, costs as much as that autoscaler."""

    kinds = (kinds.AUTOSCALER,)

    def __init__(self, snapshot: ClusterView) -> None:
        super().__init__(snapshot)
        # By namespace and the name of the target. Those that are unreadable have none.
        self._found: defaultdict[tuple[str, str], dict[str, _Autoscaler | None]] = defaultdict(dict)
        for each in snapshot.stored(kinds.AUTOSCALER):
            self.follow(None, each)

    def of(self, owner: OwnerRef) -> list[tuple[str, _Autoscaler]]:
        for name in self._found.get((owner.namespace, ""), ()):
            raise CannotPredict(f"HorizontalPodAutoscaler {name} is unreadable, or names no workload")
        named = sorted(self._found.get((owner.namespace, owner.name), {}).items())
        return [(name, it) for name, it in named if it and it.spec.scale_target_ref.kind == owner.bare_kind]

    def follow(self, old: Object | None, new: Object | None) -> bool:
        if isinstance(old, Extra):
            key, _ = _read(old)
            del self._found[key][old.name]
            if not self._found[key]:
                del self._found[key]
        if isinstance(new, Extra):
            key, found = _read(new)
            self._found[key][new.name] = found
        return True


def _read(extra: Extra) -> tuple[tuple[str, str], _Autoscaler | None]:
    try:
        found = msgspec.json.decode(extra.json, type=_Autoscaler)
    except msgspec.ValidationError:
        found = None
    return (extra.namespace or "default", found.spec.scale_target_ref.name if found else ""), found
