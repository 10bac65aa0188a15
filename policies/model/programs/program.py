"""What each controller's pods run. No image, argument or env value is kept, so none can be shown."""

import re
from collections.abc import Hashable, Iterator, Mapping
from functools import lru_cache
from hashlib import blake2b
from typing import Any, cast

import msgspec

from podspread.policies import names
from podspread.policies.errors import InputError
from podspread.policies.model.decoding.decode import Json, read, to_json
from podspread.policies.model.objects import Object, OwnerRef, Pod
from podspread.policies.model.programs.addresses import Address, addresses_in
from podspread.policies.model.programs.zone_names import without_zones

_MESH_PROXIES = ("istio-proxy", "linkerd-proxy")  # They go on working without what they are told to call.
_VERSION = re.compile(r"[0-9a-f]{7,}|[0-9]+(\.[0-9]+)*")
_REFERENCE = re.compile(r"\$\((\w+)\)")
_OPTION = re.compile(r"--?([\w.-]+)(?:=(.*))?", re.DOTALL)


class Program(msgspec.Struct, frozen=True, gc=False):
    """`images` and `settings` are digests, good only for comparing. Both are empty if no image is named."""

    images: str  # Whatever their versions.
    settings: str  # Of the images, arguments, env and ConfigMaps, whatever zones these name.
    ports: tuple[int, ...]
    addresses: tuple[Address, ...]


class Programs(dict[OwnerRef, Program]):
    """By controller. A pod that has none stands for itself."""

    def of(self, pod: Pod) -> Program | None:
        return self.get(_controller(pod))

    def set(self, pod: Pod, program: Program) -> None:
        self[_controller(pod)] = program

    def read(self, obj: Object, source: Json | Mapping[str, Any]) -> None:
        """Takes any object with what it was decoded from. Only a controller's first pod is read."""
        if type(obj) is Pod and (key := _controller(obj)) not in self and has_program(obj):
            self[key] = program_in(to_json(source) if isinstance(source, Mapping) else source, obj)


def has_program(pod: Pod) -> bool:
    return not (pod.finished or names.MIRROR in pod.annotations)


def program_in(json: Json, pod: Pod) -> Program:
    """`json` is what the pod was decoded from. Raises InputError."""
    try:
        return _program(read(_decode, json).spec, pod.namespace)
    except InputError as error:
        raise InputError(f"Pod {pod.namespace + '/' + pod.name!r}: {error}") from None


def _controller(pod: Pod) -> OwnerRef:
    return pod.controller or OwnerRef(pod.namespace, "Pod", pod.name)


class _Fields(msgspec.Struct, rename="camel", gc=False):
    pass


class _Variable(_Fields):
    name: str = ""
    value: Any = ""  # People's YAML has numbers here.
    value_from: dict[str, Any] = {}


class _Port(_Fields):
    container_port: int = 0


class _Container(_Fields):
    name: str = ""
    image: str = ""
    command: tuple[Any, ...] = ()
    args: tuple[Any, ...] = ()
    env: tuple[_Variable, ...] = ()
    env_from: tuple[Any, ...] = ()
    ports: tuple[_Port, ...] = ()
    restart_policy: str = ""


class _Volume(_Fields):
    config_map: dict[str, Any] = {}


class _Spec(_Fields):
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()
    volumes: tuple[_Volume, ...] = ()


class _Pod(_Fields):
    spec: _Spec = msgspec.field(default_factory=_Spec)


_decode = msgspec.json.Decoder(_Pod).decode


def _program(spec: _Spec, namespace: str) -> Program:
    sidecars = (each for each in spec.init_containers if each.restart_policy == "Always")
    running = [each for each in (*spec.containers, *sidecars) if each.name not in _MESH_PROXIES]
    images = [_without_version(each.image) for each in running if each.image]
    settings = [*images, *(str(each.config_map.get("name")) for each in spec.volumes if each.config_map)]
    addresses: set[Address] = set()
    for each in running:
        settings += (each.name, str(each.env_from), " ".join(map(str, (*each.command, *each.args))))
        settings += sorted(f"{it.name}={it.value_from or it.value}" for it in each.env)
        for name, value in _named_values(each, namespace):
            addresses.update(addresses_in(name, value, home=namespace))
    program = Program(
        images=_digest("\n".join(images)) if images else "",
        settings=_digest(without_zones("\n".join(settings))) if images else "",
        ports=_shared(tuple(port.container_port for each in running for port in each.ports)),
        addresses=_shared(tuple(sorted(addresses))),
    )
    return cast(Program, _shared(program))


@lru_cache(maxsize=1024)
def _shared(value: Hashable) -> Any:
    """Equal arguments return the same object, as the reconciler keeps a program for every template."""
    return value


def _without_version(image: str) -> str:
    """Keeps the words of a tag, for `app:1.2-server` and `app:1.2-worker` are different programs."""
    registry, slash, last = image.partition("@")[0].rpartition("/")
    name, _, tag = last.partition(":")
    return f"{registry}{slash}{name}:{_VERSION.sub('', tag)}"


def _named_values(container: _Container, namespace: str) -> Iterator[tuple[str, str]]:
    """Each env variable and argument, with `$(NAME)` filled in as the kubelet would, as far as is known."""
    known: dict[str, str] = {}

    def filled(value: object) -> str:
        text = str(value)
        return _REFERENCE.sub(lambda it: known.get(it[1], "x0")[:253], text) if "$(" in text else text

    for each in container.env:
        if not each.value_from:
            known[each.name] = filled(each.value)
            yield each.name, known[each.name]
        elif "metadata.namespace" in str(each.value_from):
            known[each.name] = namespace
    option = ""
    for argument in map(filled, (*container.command, *container.args)):
        if not (named := _OPTION.fullmatch(argument)):
            yield option, argument
        elif named[2]:
            yield named[1], named[2]
        option = named[1] if named and named[2] is None else ""


def _digest(text: str) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()
