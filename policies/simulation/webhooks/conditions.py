"""Evaluates a webhook's match condition. Importing this loads the CEL runtime, so do it late."""

import re
from functools import cache, lru_cache

from cel_expr_python import cel
from cel_expr_python.ext import ext_optional, ext_strings

from podspread.policies.model import Labels
from podspread.policies.simulation.webhooks.requests import Request

_VARIABLE = re.compile(r"\b(object|oldObject|request|authorizer|namespaceObject)\b")
_KNOWN = re.compile(
    r"\brequest\.(namespace|operation|subResource|resource\.(group|version|resource))\b"
    r"|\bobject\.metadata\.(namespace|labels)\b"
)


def holds(expression: str, request: Request, labels: Labels | None) -> bool | None:
    """None if it fails, or reads what we do not know: `has()` would take such a field for absent."""
    if _VARIABLE.search(_KNOWN.sub("", expression)) or (labels is None and "object." in expression):
        return None
    resource, _, subresource = request.resource.partition("/")
    asked = {
        "operation": request.operation,
        "resource": {"group": "", "version": "v1", "resource": resource},
        **_unless_empty(namespace=request.namespace, subResource=subresource),
    }
    metadata = _unless_empty(namespace=request.namespace, labels=dict(labels or {}))
    obj = None if request.operation == "DELETE" else {"metadata": metadata}
    program = _compiled(expression)
    try:
        value = program.eval(data={"request": asked, "object": obj}).value() if program else None
    except RuntimeError:
        return None
    return value if isinstance(value, bool) else None


def _unless_empty(**fields: object) -> dict[str, object]:
    """The API server leaves empty fields out."""
    return {name: value for name, value in fields.items() if value}


@cache
def _environment() -> cel.Env:
    variables = dict.fromkeys(("request", "object"), cel.Type.DYN)
    return cel.NewEnv(variables=variables, extensions=[ext_optional.ExtOptional(), ext_strings.ExtStrings()])


@lru_cache(maxsize=256)
def _compiled(expression: str) -> cel.Expression | None:
    """None if it needs one of Kubernetes' own functions."""
    try:
        return _environment().compile(expression)
    except RuntimeError:
        return None
