"""What `-o junit` prints: a suite for each check, and a case for each workload that the check has found."""

import sys
from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from podspread.policies.applying.rollout import ROLLOUT
from podspread.policies.applying.verdict import Verdict
from podspread.policies.drills.checks import Concern
from podspread.webhook.cli.output.terminal import printable
from podspread.webhook.cli.output.verdict_table import left_to_chance

_MOST_LINES = 20


def show_junit(
    command: str, checks: Iterable[str], found: Iterable[Concern], warnings: Sequence[str]
) -> None:
    by_check: dict[str, dict[str, list[Concern]]] = {name: {} for name in checks}
    for each in found:
        by_check.setdefault(each.check, {}).setdefault(each.subject, []).append(each)
    root = Element("testsuites", name=f"podspread {command}")
    for check, by_subject in by_check.items():
        suite = SubElement(root, "testsuite", name=f"{command}.{check}")
        for subject, concerns in sorted(by_subject.items()):
            _judge(_case(suite, subject), concerns)
        if suite.find("*/failure") is None:  # Some CI systems fail a report that has no test.
            _case(suite, "nothing fails this check")
        _count(suite)
    if warnings:
        SubElement(root[0], "system-out").text = "\n".join(map(printable, warnings))
    _count(root)
    indent(root)
    sys.stdout.buffer.write(tostring(root, encoding="us-ascii", xml_declaration=True) + b"\n")


def show_verdict(command: str, checks: Iterable[str], verdict: Verdict, warnings: Sequence[str]) -> None:
    """Only what manifests force is a case."""
    notes = list(filter(None, [left_to_chance(verdict), *warnings]))
    show_junit(command, [ROLLOUT, *checks], verdict.forced, notes)


def _case(suite: Element, name: str) -> Element:
    # XML cannot hold most control characters, even escaped.
    return SubElement(suite, "testcase", classname=suite.attrib["name"], name=printable(name))


def _judge(case: Element, concerns: list[Concern]) -> None:
    if lines := list(dict.fromkeys(printable(each.message) for each in concerns if each.fails)):
        more = [f"And {len(lines) - _MOST_LINES:,} more."] * (len(lines) > _MOST_LINES)
        SubElement(case, "failure", message=lines[0]).text = "\n".join([*lines[:_MOST_LINES], *more])
    else:
        excuse = "The risk is accepted." if concerns[0].accepted else "It has one replica."
        SubElement(case, "skipped", message=f"{excuse} {printable(concerns[0].message)}")


def _count(element: Element) -> None:
    for name, tag in {"tests": "testcase", "failures": "failure", "skipped": "skipped"}.items():
        element.set(name, str(len(element.findall(f".//{tag}"))))
