"""A pod in which the parts that siblings have in common are left as raw JSON.

Only the first sibling's are ever decoded, which halves the cost of reading a cluster.
"""

from typing import Any

import msgspec

from podspread.policies.model.decoding import wire

_ABSENT = msgspec.Raw(b"null")


def _lazy(struct: type[msgspec.Struct], *raw: str, **nested: Any) -> Any:
    """A subclass in which the `raw` fields stay undecoded, and the `nested` ones have other types."""
    fields: list[Any] = [(name, msgspec.Raw, _ABSENT) for name in raw]
    for each in msgspec.structs.fields(struct):
        if each.name in nested:
            kind = nested[each.name]
            fields.append(
                (each.name, kind, () if each.default == () else msgspec.field(default_factory=kind))
            )
    return msgspec.defstruct(struct.__name__, fields, bases=(struct,), module=__name__)


_Container = _lazy(wire.Container, "resources", "ports")
_Status = _lazy(wire.ContainerStatus, "resources", "allocated_resources")
_CONTAINERS, _STATUSES = tuple[_Container, ...], tuple[_Status, ...]  # type: ignore[valid-type]

Pod = _lazy(
    wire.Pod,
    metadata=_lazy(wire.Metadata, "labels"),
    spec=_lazy(
        wire.PodSpec,
        "affinity",
        "node_selector",
        "tolerations",
        "topology_spread_constraints",
        containers=_CONTAINERS,
        init_containers=_CONTAINERS,
    ),
    status=_lazy(
        wire.PodStatus,
        "resources",
        "allocated_resources",
        container_statuses=_STATUSES,
        init_container_statuses=_STATUSES,
    ),
)
