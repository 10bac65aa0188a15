"""How much of each resource a pod needs, by the scheduler's arithmetic."""

import math
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from functools import lru_cache

from podspread.policies.model.decoding import wire
from podspread.policies.model.quantity import parse_quantity, units

_BILLION = 10**9
_Amounts = dict[str, int]  # In billionths, the finest that Kubernetes keeps.
_Measure = Callable[[wire.Container], _Amounts]


def amounts(quantities: wire.Quantities) -> Mapping[str, int]:
    return _in_units(_parse(quantities))


def pod_requests(spec: wire.PodSpec) -> Mapping[str, int]:
    """What the pod needs to be scheduled."""
    total = _containers(spec)
    return _in_units(_sum(total | _pod_level(spec.resources, total), _parse(spec.overhead)))


def pod_limits(spec: wire.PodSpec) -> Mapping[str, int]:
    total = _total(spec, _limits_of, _limits_of) | _limits_of(spec)
    overhead = {name: value for name, value in _parse(spec.overhead).items() if name in total}
    return _in_units(_sum(total, overhead))


def held_by(spec: wire.PodSpec, allocated: wire.Allocated, requests: Mapping[str, int]) -> Mapping[str, int]:
    """What a running pod with these `requests` occupies: during a resize, the greater of spec and status."""
    if not (
        _pod_is_resizing(spec, allocated, requests) or _containers_are_resizing(spec, allocated.containers)
    ):
        return requests
    actual = _actual(allocated.resources, allocated.allocated_resources)
    total = _containers(spec, allocated.containers, allocated.resize_infeasible)
    pod_level = _pod_level(spec.resources, total)
    if allocated.resize_infeasible:  # The kubelet will never grant the new size.
        pod_level = {name: actual.get(name, value) for name, value in pod_level.items()}
    return _in_units(_sum(_max(total | pod_level, actual), _parse(spec.overhead)))


def _pod_is_resizing(spec: wire.PodSpec, allocated: wire.Allocated, requests: Mapping[str, int]) -> bool:
    """A quick test that rules out a resize for most pods. It may be true although there is none."""
    granted = allocated.allocated_resources or {}
    if allocated.resources and allocated.resources.requests != granted:
        return True
    return bool(granted) and (bool(spec.overhead) or amounts(granted) != requests)


def _containers_are_resizing(spec: wire.PodSpec, statuses: tuple[wire.ContainerStatus, ...]) -> bool:
    asked = {each.name: each.resources for each in (*spec.init_containers, *spec.containers)}
    return any(
        each.resources != asked.get(each.name) or each.allocated_resources != each.resources.requests
        for each in statuses
        if each.resources
    )


def _containers(
    spec: wire.PodSpec, statuses: Iterable[wire.ContainerStatus] = (), infeasible: bool = False
) -> _Amounts:
    resized = {status.name: status for status in statuses}

    def amounts_of(container: wire.Container) -> _Amounts:
        return _held(container, resized.get(container.name), infeasible)

    return _total(spec, amounts_of, lambda container: _requested(container.resources))


def _total(spec: wire.PodSpec, of_running: _Measure, of_init: _Measure) -> _Amounts:
    """The most that the containers have at any one time."""
    running: _Amounts = {}
    starting: _Amounts = {}
    for container in spec.init_containers:
        if container.restart_policy == "Always":
            running = _sum(running, of_running(container))
        else:
            starting = _max(starting, _sum(running, of_init(container)))
    for container in spec.containers:
        running = _sum(running, of_running(container))
    return _max(running, starting)


def _held(container: wire.Container, status: wire.ContainerStatus | None, infeasible: bool) -> _Amounts:
    if status is None or status.resources is None:
        return _requested(container.resources)
    actual = _actual(status.resources, status.allocated_resources)
    return actual if infeasible else _max(actual, _requested(container.resources))


def _actual(resources: wire.Resources | None, allocated: wire.Quantities | None) -> _Amounts:
    return _max(_parse(resources.requests if resources else {}), _parse(allocated or {}))


def _requested(resources: wire.Resources | None) -> _Amounts:
    # The API server defaults a pod's requests to its limits, but not a template's.
    return _parse(resources.limits | resources.requests) if resources else {}


def _limits_of(part: wire.Container | wire.PodSpec) -> _Amounts:
    return _parse(part.resources.limits) if part.resources else {}


def _pod_level(resources: wire.Resources | None, containers: _Amounts) -> _Amounts:
    if resources is None:
        return {}
    limits = {name: value for name, value in resources.limits.items() if name not in containers}
    named = _parse(limits | resources.requests)
    return {n: v for n, v in named.items() if n in ("cpu", "memory") or n.startswith("hugepages-")}


def _parse(quantities: wire.Quantities) -> _Amounts:
    return {name: _billionths(value) for name, value in quantities.items()}


@lru_cache(maxsize=1024)
def _billionths(quantity: str | float) -> int:
    return math.ceil(parse_quantity(quantity) * _BILLION)


def _sum(first: _Amounts, second: _Amounts) -> _Amounts:
    if not (first and second):  # So it is for most pods, which have one container and no overhead.
        return first or second
    return first | {name: value + first[name] if name in first else value for name, value in second.items()}


def _max(first: _Amounts, second: _Amounts) -> _Amounts:
    if not second:
        return first
    return first | {name: max(value, first.get(name, 0)) for name, value in second.items()}


def _in_units(values: _Amounts) -> Mapping[str, int]:
    return _shared_units(tuple(values.items()))


@lru_cache(maxsize=1024)
def _shared_units(values: tuple[tuple[str, int], ...]) -> Mapping[str, int]:
    return {name: units(name, Fraction(value, _BILLION)) for name, value in values if value}
