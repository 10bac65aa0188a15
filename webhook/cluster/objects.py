"""Reads what the core's model leaves out of an object: its version, a ConfigMap's data, a pod's address."""

from typing import TypeVar

import msgspec

from podspread.policies.model.decoding import wire
from podspread.webhook.cluster.errors import ClusterError

Json = bytes | msgspec.Raw
T = TypeVar("T")


class Identity(msgspec.Struct, rename="camel"):
    """The part of the metadata that is cheap enough to read from each event of a watch."""

    name: str = ""
    namespace: str = ""
    resource_version: str = ""


class ListMetadata(msgspec.Struct, frozen=True):
    version: str = msgspec.field(default="", name="resourceVersion")
    token: str = msgspec.field(default="", name="continue")


class Metadata(wire.Metadata):
    resource_version: str = ""


class Object(msgspec.Struct):
    metadata: Metadata


class ConfigMap(Object):
    data: dict[str, str] = {}


class _Named(msgspec.Struct):
    name: str = ""


class _Port(_Named, rename="camel"):
    container_port: int = 0


class _Container(msgspec.Struct):
    args: tuple[str, ...] = ()
    ports: tuple[_Port, ...] = ()


class _PodSpec(msgspec.Struct, rename="camel"):
    containers: tuple[_Container, ...] = ()
    scheduling_gates: tuple[_Named, ...] = ()
    node_name: str = ""


class _PodStatus(msgspec.Struct, frozen=True):
    address: str = msgspec.field(default="", name="podIP")


class PodDetails(Object):
    spec: _PodSpec
    status: _PodStatus = _PodStatus()

    def port(self, name: str) -> int:
        """Zero if no container has a port of that name."""
        ports = (port for each in self.spec.containers for port in each.ports)
        return next((port.container_port for port in ports if port.name == name), 0)


class _Identified(msgspec.Struct):
    metadata: Identity


def identity_of(json: Json) -> Identity:
    return read_as(_Identified, json).metadata


def read_as(shape: type[T], answer: Json) -> T:
    """Decode a response. Raises ClusterError if it is malformed, as it may be from a proxy."""
    try:
        return msgspec.json.decode(answer, type=shape)
    except ValueError as error:
        raise ClusterError(f"the answer is not what a Kubernetes API server gives: {error}") from error
