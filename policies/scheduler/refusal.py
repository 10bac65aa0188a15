"""Why a pod fits on none of the nodes that were tried. Callers make sentences and advice from this."""

from enum import Enum, auto
from typing import NamedTuple

from podspread.policies.model import NodeSet
from podspread.policies.scheduler.plugin import Filter


class Cause(Enum):
    CORDON = auto()
    TAINT = auto()
    NODE_AFFINITY = auto()
    NODE_FEATURE = auto()
    HOST_PORT = auto()
    RESOURCES = auto()
    TOPOLOGY_SPREAD = auto()
    POD_AFFINITY = auto()
    VOLUME_TOPOLOGY = auto()
    VOLUME_IN_USE = auto()
    VOLUME_DRIVER = auto()
    ATTACH_LIMIT = auto()
    DEVICES = auto()
    POD_GROUP = auto()
    PLUGIN = auto()


class Refusal(NamedTuple):
    """`nodes` passed every earlier filter, and the filter `by` refused them all."""

    nodes: NodeSet
    cause: Cause
    by: type[Filter]


class Fit(NamedTuple):
    """The nodes on which a pod fits. If there are none, `refusal` says why, unless no node was tried."""

    nodes: NodeSet
    refusal: Refusal | None = None
