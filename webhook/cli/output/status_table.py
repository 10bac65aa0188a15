"""What `status` prints for people."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from rich.text import Text

from podspread.policies.config.duration import format_duration
from podspread.webhook.cli.output.layout import BLANK, columns, paragraph, text
from podspread.webhook.cli.output.terminal import counted
from podspread.webhook.status.choice import Choice

_Json = dict[str, Any]

_MOST_SHOWN = 10
_REACHED = {True: "reached by the API server", False: "not reached", None: "unknown"}
_REPORTS = {
    "Report": "reports.openreports.io",
    "PolicyReport": "policyreports.wgpolicyk8s.io",
    "NotServed": "none, as neither OpenReports nor PolicyReport is installed",
    "Off": "off",
}
_PHASES = {
    "recorded": "starting",
    "evicted": "waiting for a replacement",
    "detached": "waiting for a replacement",
    "waiting": "waiting for a new node",
    "replaced": "being replaced",
}
_STYLES = {"succeeded": "green", "failed": "red", "missed": "yellow", "rolled_back": "yellow"}


def status_table(status: _Json, *, choice: Choice, since: float | None, everything: bool) -> list[Text]:
    when = "" if since is None else f" in the last {format_duration(since)}"
    shown = status["history"] if everything or since is not None else status["history"][-_MOST_SHOWN:]
    history = _history(status["history"], shown, f"{choice}{when}", named=bool(choice.name))
    return [*_health(status), BLANK, *_open(status["open"], str(choice)), BLANK, *history]


def _health(status: _Json) -> Iterator[Text]:
    problems = status["problems"]
    verdict = f"has {counted(len(problems), 'problem')}." if problems else "is healthy."
    yield paragraph(text(f"{status['installation']} {verdict}", "bold red" if problems else "bold green"))
    others = [f"{name}: {mode}" for name, mode in status["policies"].items() if mode != status["mode"]]
    expires, drilled = status["certificateExpires"], status["lastDrill"]
    rows = {
        "mode": (status["mode"] or "unknown") + (f" ({', '.join(others)})" if others else ""),
        "webhook": _REACHED[status["webhookReached"]],
        "certificate": expires and f"valid until {_day(expires)} {_clock(expires)} UTC",
        "leader": status["leader"],
        "last drill": drilled and f"{_day(drilled)} {_clock(drilled)} UTC",
        "reports": _REPORTS.get(status["reports"]),
    }
    yield from columns(["", ""], [(name, value) for name, value in rows.items() if value], indent=2)
    for problem in problems:
        yield BLANK
        yield paragraph(text("Problem: ", "red"), problem["message"])
        yield paragraph(problem["advice"], indent=2)
    if status["notes"]:
        yield BLANK
        yield from columns(["", ""], [("Note:", note) for note in status["notes"]])


def _open(moves: list[_Json], where: str) -> Iterator[Text]:
    if not moves:
        yield paragraph(f"No open move{where} is known.")
        return
    yield paragraph(text(f"{counted(len(moves), 'open move')}{where}:", "bold"))
    for move in moves:
        yield from _move(move, _PHASES[move["phase"]])
        if move["replacement"]:
            yield paragraph(text(f"its replacement is {move['replacement']}", "dim"), indent=12)


def _history(moves: list[_Json], shown: list[_Json], scope: str, *, named: bool) -> Iterator[Text]:
    if not moves:
        yield paragraph(f"No finished move{scope} is known.")
        return
    results = Counter(_result(move) for move in moves).most_common()
    counts = ", ".join(f"{count} {result}" for result, count in results)
    yield paragraph(text(f"{counted(len(moves), 'finished move')}{scope}: {counts}.", "bold"))
    if len(shown) < len(moves):
        yield paragraph(f"These are the last {len(shown)}. For more, use --since or --all.")
    for day, of_day in groupby(shown, key=lambda move: _day(move["time"])):
        yield paragraph(f"{day} (UTC)")
        for move in of_day:
            yield from _move(move, _result(move), _STYLES.get(move["result"], ""))
            if named or move["result"] != "succeeded":
                yield paragraph(text(move["message"], "dim"), indent=12)


def _move(move: _Json, state: str, style: str = "") -> Iterator[Text]:
    headline = text(f"{move['namespace']}/{move['name']} ") + text(state, style)
    headline += text(f": {move['why']}" if move["why"] else "")
    yield from columns(["", ""], [(_clock(move["time"]), headline)], indent=2)
    target = f" to {move['to']}" if move["to"] else ""
    yield paragraph(text(f"{move['method']} {move['pod']} from {move['from']}{target}", "dim"), indent=12)


def _result(move: _Json) -> str:
    return str(move["result"]).replace("_", " ")


def _day(time: str) -> str:
    return time.partition("T")[0]


def _clock(time: str) -> str:
    return time.partition("T")[2].removesuffix("Z")
