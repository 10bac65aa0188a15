"""Finds what may be the address of a Service in env values and arguments. A word alone is no address."""

import re
from collections.abc import Iterator
from functools import lru_cache

import msgspec

# One whole item of a list: a URL, or a host with or without a port.
_ADDRESS = re.compile(
    r"""(?<![^\s,;="'(\[{@])
    (?P<scheme>[a-z][a-z0-9+:.-]{0,30}:///?(?:[^\s/@]{0,200}@)?)?
    (?P<host>[a-z](?:[a-z0-9.-]{0,251}[a-z0-9])?)\.?
    (?::(?P<port>[0-9]{1,5}))?
    (?![^\s,;"')\]}/?])""",
    re.VERBOSE,
)
_ASKS_FOR_A_HOST = re.compile(r"(hosts?|[-_.]hostname|addr|address|addresses|endpoints?|servers)$", re.I)
_NEVER_CALLED = re.compile(r"no_?proxy|allowed|origin|advertise|listen|bind", re.I)
_LOCAL_FILES = ("file:", "unix:", "s3:", "gs:", "oci:", "docker:")
_MOST_LABELS = 3  # POD.SERVICE.NAMESPACE


class Address(msgspec.Struct, frozen=True, order=True, array_like=True, gc=False):
    """A name that cluster DNS would answer, if there were such a Service."""

    namespace: str
    service: str
    port: int = 0  # Set where only the port makes it an address: `cache:6379` is one, but `redis:7` is not.


def addresses_in(setting: str, value: str, *, home: str) -> Iterator[Address]:
    """`setting` is the name of the env variable or option, and `home` is the pod's namespace."""
    is_asked_for, is_never_called = _meaning_of(setting)
    if is_never_called or not (is_asked_for or ":" in value or ".svc" in value):
        return
    for scheme, host, port in _ADDRESS.findall(value):
        name, is_qualified, _ = f"{host}.".partition(".svc.")
        labels = name.rstrip(".").split(".")
        if scheme.startswith(_LOCAL_FILES) or len(labels) > _MOST_LABELS:
            continue
        if is_qualified:
            yield from (Address(labels[-1], service) for service in labels[-2:-1])
        elif scheme or is_asked_for or port:
            needed_port = 0 if scheme or is_asked_for or len(labels) > 1 else int(port)
            yield from _searched(labels, needed_port, home)


@lru_cache(maxsize=1024)  # The same names recur in most workloads.
def _meaning_of(setting: str) -> tuple[bool, bool]:
    return bool(_ASKS_FOR_A_HOST.search(setting)), bool(_NEVER_CALLED.search(setting))


def _searched(labels: list[str], port: int, home: str) -> Iterator[Address]:
    """What a pod's search path makes of SERVICE, SERVICE.NAMESPACE, and either after a pod's name."""
    if len(labels) > 1:
        yield Address(labels[-1], labels[-2], port)
    if len(labels) == 1 or (len(labels) < _MOST_LABELS and labels[0][-1:].isdecimal()):
        yield Address(home, labels[-1], port)
