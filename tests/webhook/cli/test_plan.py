"""`plan` on files. What it plans is the planner's business; here, how it is asked and how it answers."""

import json
import os
import pty
import subprocess
from contextlib import suppress

import click
import pytest
import yaml

from tests.policies.scenes import Scene
from tests.webhook.cli.running import ENVIRONMENT, EXAMPLE, PODSPREAD, by_name, planned, podspread, reasons

HOSTILE = "[red]x\x1b[2J\x9b\u202e\n\r"


def example_without(*unwanted):
    cluster = yaml.safe_load(EXAMPLE.read_text())
    kept = [each for each in cluster["items"] if each["kind"] not in unwanted]
    return json.dumps(cluster | {"items": kept})


def test_a_namespace_narrows_the_plan_and_a_trial_policy_widens_it():
    assert set(by_name(planned("--cluster", EXAMPLE, "-n", "kube-system"))) == {"coredns"}
    assert planned("--cluster", EXAMPLE, "-n", "blog")["workloads"] == []
    assert by_name(planned("--cluster", EXAMPLE, "-n", "blog", "--policy", "default"))["posts"]["moves"]


def test_check_fails_if_a_move_would_help_or_a_workload_is_stacked_but_not_for_other_skew():
    cluster = yaml.safe_load(EXAMPLE.read_text())
    for name, exits in {"web": 1, "checkout": 1, "search": 0, "cart": 0}.items():
        kept = [
            each for each in cluster["items"] if each["metadata"].get("labels", {}).get("app", name) == name
        ]
        done = podspread(
            "plan", "--check", "--cluster", "-", "-n", "shop", stdin=json.dumps(kept), exits=exits
        )
        assert f"shop/{name}" in done.stdout


def checked(scene, *arguments, exits):
    return podspread(
        "plan", "--check", "--cluster", "-", *arguments, stdin=json.dumps(scene.objects), exits=exits
    )


@pytest.mark.parametrize(("new", "extra", "exits"), [("a1", "0", 1), ("a1", "1", 0), ("b1", "0", 0)])
def test_check_counts_the_replicas_of_every_revision(new, extra, exits):
    scene = Scene("a1", "b1")
    scene.revision(web := scene.deployment("web", {"a1": 1}), "h2", {new: 1})
    web["metadata"]["annotations"] = {"podspread.dev/extra-skew": extra}

    [entry] = json.loads(checked(scene, "-o", "json", exits=exits).stdout)["workloads"]

    assert (entry["replicas"], entry["stacked"]) == (2, new == "a1")


@pytest.mark.parametrize(("extra", "exits"), [("1", 1), ("2", 0)])
def test_check_passes_a_stacked_workload_once_its_owner_accepts_all_of_the_skew(extra, exits):
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 3})["metadata"]["annotations"] = {"podspread.dev/extra-skew": extra}
    scene.budget("closed", "web", 0)

    done = checked(scene, exits=exits)

    assert ("Every replica on one node" in done.stdout, done.stderr) == (True, "")


@pytest.mark.parametrize(
    ("placed", "namespace", "why"),
    [
        ({"a1": 2}, "blog", "no workload has a policy"),
        ({"a1": 1}, "shop", "no workload has several replicas"),
    ],
)
def test_check_says_when_it_had_nothing_to_check(placed, namespace, why):
    scene = Scene("a1", "b1")
    scene.deployment("web", placed, namespace)

    assert f"nothing to check: {why}" in checked(scene, exits=0).stderr


def test_it_says_what_a_file_seems_to_lack():
    (warning,) = planned("--cluster", "-", stdin=example_without("PodDisruptionBudget"))["warnings"]
    assert "unknown: poddisruptionbudgets." in warning
    unready = example_without().replace('"Ready"', '"READY"')
    assert (
        "no node of the input has the condition Ready"
        in planned("--cluster", "-", stdin=unready)["warnings"][0]
    )
    assert "no running pods" in podspread("plan", "--cluster", "-", stdin=example_without("Pod")).stdout


def test_a_move_that_depends_on_a_kind_which_the_file_lacks_cannot_be_predicted():
    web = by_name(planned("--cluster", "-", stdin=example_without("ReplicaSet")))["web-7d9c5b6f4d"]
    assert (web["moves"], reasons(web)) == ([], {"CannotPredict"})
    assert "ReplicaSet" in web["blocked"][0]["message"]


def test_text_from_the_cluster_stays_text_in_json():
    cluster = example_without().replace('"c"', json.dumps(HOSTILE))
    written = podspread("plan", "--cluster", "-", "-o", "json", stdin=cluster).stdout
    assert written.isascii()
    assert any(HOSTILE in spread["now"] for spread in by_name(json.loads(written))["web"]["spread"])


def test_a_console_without_unicode_gets_plain_bars_and_arrows():
    table = podspread("plan", "--all", "--cluster", EXAMPLE, env={"PYTHONIOENCODING": "cp1252"}).stdout
    assert ("### 3" in table, "8 > 6" in table) == (True, True)


def test_rich_is_imported_only_for_a_table():
    def imports(*arguments):
        return podspread(
            "plan", "--cluster", EXAMPLE, *arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}
        ).stderr

    assert (" rich." in imports(), " rich." in imports("-o", "json")) == (True, False)


def test_progress_and_colour_show_on_a_terminal_only():
    piped = podspread("plan", "--cluster", EXAMPLE)
    assert (piped.stderr, "\x1b" in piped.stdout) == ("", False)
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen(
        [PODSPREAD, "plan", "--cluster", EXAMPLE], stdout=theirs, stderr=theirs, env=ENVIRONMENT
    ):
        os.close(theirs)
        with suppress(OSError):  # How a terminal says that the other end has closed.
            while more := os.read(ours, 4096):
                shown += more
    os.close(ours)
    progress, _, result = shown.decode().rpartition("\r\x1b[K")
    assert "Reading" in progress
    assert "\x1b[1m" in result
    assert [line.rstrip() for line in click.unstyle(result).splitlines()] == piped.stdout.splitlines()
