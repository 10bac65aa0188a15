"""A namespace's results, in the format that OpenReports' Report and PolicyReport share."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from podspread.policies import kinds
from podspread.policies.findings.team_results import Result

MOST_RESULTS = 200

_Json = dict[str, Any]

_LONGEST_MESSAGE, _LONGEST_NAME = 1000, 253
_OUTCOMES = ("pass", "fail", "warn", "error", "skip")
_API_VERSIONS = {it.qualified: it.api_version for it in (*kinds.OWNERS, *kinds.OTHER_OWNERS, kinds.POD)}
_ID = "resultID"  # Policy Reporter sends a notification for each one that it has not seen in the report.


class _Timestamp(msgspec.Struct):
    seconds: int


class _StoredResult(msgspec.Struct):
    timestamp: _Timestamp | None = None
    properties: dict[str, str] = {}


def report_content(results: Sequence[Result], *, stored: Mapping[str, Any], now: float) -> _Json:
    """A report's fields beside its metadata. A result that `stored` has too keeps its timestamp.

    It has no `scope`, which Policy Reporter would take for the subject of every result.
    """
    entries = list(map(_entry, results[:MOST_RESULTS]))
    if left_out := results[MOST_RESULTS:]:
        entries.append(_note_on(left_out))
    since = _first_seen(stored)
    for each in entries:
        each["timestamp"] = {"seconds": since.get(each["properties"][_ID], int(now)), "nanos": 0}
    counts = Counter(each.level.value[0] for each in results)
    return {"summary": {outcome: counts[outcome] for outcome in _OUTCOMES}, "results": entries}


def _entry(result: Result) -> _Json:
    owner, (outcome, severity) = result.workload, result.level.value
    resource = {"kind": owner.bare_kind, "namespace": owner.namespace, "name": owner.name}
    if version := _API_VERSIONS.get(owner.kind):
        resource["apiVersion"] = version
    identity = owner.namespace, owner.kind, owner.name, result.policy, result.rule, result.subject, outcome
    accepted = {"acceptedRisk": _plain(result.accepted, _LONGEST_MESSAGE)} if result.accepted else {}
    return _named(result.policy, result.rule) | {
        "result": outcome,
        "severity": severity,
        "message": _plain(result.message, _LONGEST_MESSAGE),
        "resources": [{key: _plain(value, _LONGEST_NAME) for key, value in resource.items()}],
        "properties": {_ID: _digest(identity)} | accepted,
    }


def _note_on(left_out: Sequence[Result]) -> _Json:
    namespace, failing = left_out[0].workload.namespace, sum(it.level.value[0] == "fail" for it in left_out)
    return _named("report", "truncated") | {
        "result": "skip",
        "severity": "info",
        "message": (
            f"Only the worst {MOST_RESULTS} results are listed. Left out: {len(left_out):,}, of which "
            f"{failing:,} fail. They appear as these are resolved."
        ),
        "resources": [{"apiVersion": "v1", "kind": "Namespace", "name": namespace}],
        "properties": {_ID: _digest((namespace, "truncated"))},
    }


def _named(policy: str, rule: str) -> _Json:
    return {"source": "podspread", "category": "Availability", "policy": policy, "rule": rule}


def _first_seen(stored: Mapping[str, Any]) -> dict[str | None, int]:
    try:
        results = msgspec.convert(stored.get("results", ()), list[_StoredResult])
    except msgspec.ValidationError:  # Someone has edited it.
        return {}
    return {each.properties.get(_ID): each.timestamp.seconds for each in results if each.timestamp}


def _digest(parts: tuple[str, ...]) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def _plain(text: str, longest: int) -> str:
    """kubectl's jsonpath and templates hand control characters to the terminal."""
    text = text if len(text) <= longest else f"{text[: longest - 1]}…"
    return text if text.isprintable() else "".join(it if it.isprintable() else " " for it in text)
