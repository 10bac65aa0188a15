"""A dump says which fields it recorded. One of version 1 says none, and is migrated."""

import json

import pytest

from podspread.webhook.cli.input.dump_format import FIELDS, VERSION
from podspread.webhook.cli.input.files import read_snapshot
from tests.policies.drills.drilling import three_zones
from tests.webhook.cli.running import planned, podspread

UNREACHABLE = {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"}
NOT_READY = UNREACHABLE | {"key": "node.kubernetes.io/not-ready"}
ANY_TAINT = {"operator": "Exists", "effect": "NoExecute"}
FIRST = {"version": 1, "time": "", "complete": []}
CURRENT = {"version": VERSION, "time": "", "complete": [*FIELDS]}


def dump(folder, note, *, authors=(), added=(UNREACHABLE,), beside=()):
    scene = three_zones()
    for name, written, later in (("web", authors, added), ("other", (), beside)):
        scene.deployment(name, {"a1": 1, "c1": 1}, tolerations=[*written])
        for pod in scene.pods(name):
            pod["spec"] = pod["spec"] | {"tolerations": [*written, *later]}
    path = folder / "dump.json"
    path.write_text(json.dumps({"kind": "List", "items": scene.objects, "podspread": note}))
    return path


@pytest.mark.parametrize(
    ("note", "authors", "added", "beside", "limits"),
    [
        (FIRST, [], [NOT_READY, UNREACHABLE], [], (300, 300)),
        (FIRST, [UNREACHABLE], [NOT_READY], [], (None, 300)),
        (FIRST, [], [ANY_TAINT], [], (None,)),
        (FIRST, [], [UNREACHABLE, NOT_READY | {"tolerationSeconds": 20}], [], (None, 20)),
        (FIRST, [], [NOT_READY, UNREACHABLE], [UNREACHABLE | {"tolerationSeconds": 300}], (None, None)),
        (CURRENT, [], [NOT_READY, UNREACHABLE], [], (None, None)),
    ],
)
def test_only_what_the_api_server_added_gets_a_time_limit_and_only_if_the_dump_shows_none(
    tmp_path, note, authors, added, limits, beside
):
    path = dump(tmp_path, note, authors=authors, added=added, beside=beside)
    pods = [pod for pod in read_snapshot(str(path)).pods if "web" in pod.name]

    assert [tuple(each.seconds for each in pod.spec.tolerations) for pod in pods] == [limits] * 2


@pytest.mark.parametrize(("note", "stays"), [(FIRST, False), (CURRENT, True)])
def test_version_1_does_not_make_every_pod_stay_on_a_lost_node(tmp_path, note, stays):
    drilled = podspread("drill", "--cluster", dump(tmp_path, note), "-o", "json").stdout

    assert ("NotEvicted" in drilled) is stays
    assert drilled.count("may lack") == drilled.count("taken to end after 300 s") == (note is FIRST)


@pytest.mark.parametrize("unknown", ["owner", "template"])
def test_a_pod_without_a_template_is_not_taken_to_leave_a_lost_node(tmp_path, unknown):
    path = dump(tmp_path, FIRST)
    dumped = json.loads(path.read_text())
    for each in [it for it in dumped["items"] if it["kind"] == "ReplicaSet"]:
        if unknown == "owner":
            dumped["items"].remove(each)
        else:
            del each["spec"]["template"]
    path.write_text(json.dumps(dumped))

    assert "NotEvicted" in podspread("drill", "--cluster", path, "--fail-on", "stuck", exits=1).stdout


def test_the_warning_names_just_the_fields_that_were_not_recorded(tmp_path):
    note = CURRENT | {"complete": [name for name in FIELDS if name != "strategy"]}

    [warning] = (it for it in planned("--cluster", dump(tmp_path, note))["warnings"] if "may lack" in it)
    assert "may lack strategy. " in warning
