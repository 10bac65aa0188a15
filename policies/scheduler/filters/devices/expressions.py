"""Evaluates a device selector's CEL expression. Importing this loads the CEL runtime, so do it late."""

import re
from collections.abc import Callable
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings
from msgspec.structs import astuple

from podspread.policies.errors import CannotPredict, InputError
from podspread.policies.model.quantity import parse_quantity
from podspread.policies.scheduler.filters.devices.api import Attribute, Device

_RELEASE = re.compile(r"([0-9]+)\.([0-9]+)\.([0-9]+)(\+.*)?")
_DOMAIN = re.compile(r"""\[\s*["']([^"']+)["']\s*\]""")


def selects(expression: str, driver: str, device: Device) -> bool:
    """Raises CannotPredict on any error: the scheduler, meeting one, gives the pod no node at all."""
    try:
        program, variables = _compiled(expression), _variables(driver, device)
        value = program.eval(data={"device": variables}).value()
        if not isinstance(value, bool):
            value = program.eval(data={"device": _with_empty_domains(variables, expression)}).value()
    except (RuntimeError, InputError) as error:
        value = error
    if isinstance(value, bool):
        return value
    cause = str(value).partition("\n")[0][:200]
    raise CannotPredict(
        f"the selector {expression[:200]!r} gives neither true nor false for device {device.name}: {cause}"
    )


def _variables(driver: str, device: Device) -> dict[str, Any]:
    return {
        "driver": driver,
        "attributes": _by_domain(driver, {name: _plain(each) for name, each in device.attributes.items()}),
        "capacity": _by_domain(
            driver, {name: _quantity(each.value) for name, each in device.capacity.items()}
        ),
    }


def _by_domain(driver: str, values: dict[str, Any]) -> dict[str, dict[str, Any]]:
    domains: dict[str, dict[str, Any]] = {}
    for qualified, value in values.items():
        domain, _, name = qualified.rpartition("/")
        domains.setdefault(domain or driver, {})[name] = value
    return domains


def _with_empty_domains(variables: dict[str, Any], expression: str) -> dict[str, Any]:
    """Kubernetes reads a domain that a device lacks as an empty map. The runtime's maps have no default."""
    empty: dict[str, Any] = {domain: {} for domain in _DOMAIN.findall(expression)}
    return variables | {field: empty | variables[field] for field in ("attributes", "capacity")}


def _plain(attribute: Attribute) -> object:
    if attribute.version is not None:
        return _semver(attribute.version)
    if attribute.versions is not None:
        return list(map(_semver, attribute.versions))
    return next((each for each in astuple(attribute) if each is not None), None)


# The runtime has no types of our own, so quantities and versions travel as bytes, in a form that `==` suits.


def _quantity(text: str | float) -> bytes:
    return f"quantity {parse_quantity(text)}".encode()


def _semver(text: str) -> bytes:
    return f"semver {text.partition('+')[0]}".encode()


def _ordinal(value: bytes) -> tuple[str, tuple[Fraction, ...]]:
    kind, _, text = value.decode().partition(" ")
    if kind == "semver" and not _RELEASE.fullmatch(text):
        raise ValueError(f"the order of version {text} is not simulated")
    return kind, tuple(map(Fraction, text.split(".")))


def _compare(first: bytes, second: bytes) -> int:
    one, other = _ordinal(first), _ordinal(second)
    if one[0] != other[0]:
        raise ValueError(f"a {one[0]} cannot be compared with a {other[0]}")
    return (one > other) - (one < other)


def _function(
    name: str, code: Callable[..., Any], result: cel.Type, *parameters: cel.Type
) -> cel.FunctionDecl:
    is_member = parameters[0] == cel.Type.BYTES
    overload = cel.Overload(name, return_type=result, parameters=parameters, is_member=is_member, impl=code)
    return cel.FunctionDecl(name, [overload])


@cache
def _environment() -> cel.Env:
    types = cel.Type
    return cel.NewEnv(
        variables={"device": types.Map(types.STRING, types.DYN)},
        extensions=[ext_bindings.ExtBindings(), ext_optional.ExtOptional(), ext_strings.ExtStrings()],
        functions=[
            _function("quantity", _quantity, types.BYTES, types.STRING),
            _function("semver", _semver, types.BYTES, types.STRING),
            _function("compareTo", _compare, types.INT, types.BYTES, types.BYTES),
            _function("isGreaterThan", lambda *two: _compare(*two) > 0, types.BOOL, types.BYTES, types.BYTES),
            _function("isLessThan", lambda *two: _compare(*two) < 0, types.BOOL, types.BYTES, types.BYTES),
        ],
    )


@lru_cache(maxsize=256)
def _compiled(expression: str) -> cel.Expression:
    return _environment().compile(expression)
