"""Several files, a folder and `kubectl cluster-info dump` are read as one cluster."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from podspread.policies import InputError, Snapshot, kinds
from podspread.policies.formats.cluster_info import without_logs
from podspread.webhook.cli.input import text
from podspread.webhook.cli.input.files import read_cluster_files
from tests.fuzzing import seeded
from tests.policies.scenes import Scene
from tests.sandbox import objects
from tests.webhook.cli.running import by_name, planned, podspread

NAMESPACES = ("default", "kube-public", "kube-system", "shop")
LISTED = ("Event", "ReplicationController", "Service", "DaemonSet", "Deployment", "ReplicaSet", "Pod")
START, END = (f"==== {word} logs for container main of pod shop/web ====\n" for word in ("START", "END"))
GHOST = {"kind": "PodList", "apiVersion": "v1", "items": [objects.pod("ghost", "shop", nodeName="b1")]}
LOGS = {
    "empty": b"",
    "no last newline": b"bye",
    "JSON": json.dumps(GHOST, indent=4).encode() + b"\n",
    "YAML": b"---\n" + yaml.dump(GHOST).encode(),
    "not text": b"\xff\xfe\x00\x1b[0m\xc3",
    "another's markers": (END + START).replace("web", "api").encode(),
    "its own markers": (START + END + json.dumps(GHOST) + "\n").encode(),
}


def cluster():
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 1, "b1": 1})
    scene.deployment("dns", {"a1": 1, "b1": 1}, namespace="kube-system")
    return scene.objects


CLUSTER = cluster()


def typed_list(kind, namespace, form):
    items = [
        {key: value for key, value in each.items() if key not in ("apiVersion", "kind")}
        for each in CLUSTER
        if (each["kind"], each["metadata"].get("namespace")) == (kind, namespace)
    ]
    version = "apps/v1" if kind in ("DaemonSet", "Deployment", "ReplicaSet") else "v1"
    whole = json.loads(json.dumps({"kind": f"{kind}List", "apiVersion": version, "items": items or None}))
    return (json.dumps(whole, indent=4) + "\n" if form == "json" else "---\n" + yaml.dump(whole)).encode()


def cluster_info(form="json", log=b"", namespaces=NAMESPACES):
    logs = (START.encode() + log + END.encode()) * 2
    parts = (b"".join(typed_list(kind, each, form) for kind in LISTED) + logs for each in namespaces)
    return typed_list("Node", None, form) + b"".join(parts)


def written(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return [str(folder / name) for name in files]


def contents(snapshot):
    kept = (kinds.NODE, kinds.POD, kinds.DEPLOYMENT, kinds.REPLICA_SET)
    return [
        {getattr(each, "ref", None) or each.name: each for each in snapshot.stored(kind)} for kind in kept
    ]


def read(paths):
    return contents(read_cluster_files([str(each) for each in paths]).snapshot)


EXPECTED = contents(Snapshot.from_objects(CLUSTER))


def test_files_add_up_and_may_repeat_an_object(tmp_path):
    paths = written(tmp_path, {"a": CLUSTER[:5], "b": CLUSTER[3:], "none": {"kind": "List", "items": []}})

    assert read(paths) == read(reversed(paths)) == EXPECTED
    assert "web" in by_name(planned("--cluster", paths[0], "--cluster", "-", stdin=json.dumps(CLUSTER[3:])))
    assert "only one file" in podspread("plan", "--cluster=-", "--cluster=-", exits=2).stderr


def test_two_versions_of_an_object_in_two_files_are_refused(tmp_path):
    paths = written(tmp_path, {"old": CLUSTER, "new": objects.node("a1", cpu="1")})

    with pytest.raises(
        InputError, match="new: with the files before it, there are two different versions of Node a1"
    ):
        read(paths)


@pytest.mark.parametrize("order", [iter, reversed])
def test_a_pod_that_has_finished_in_one_file_and_runs_in_another_is_refused(tmp_path, order):
    running = next(each for each in CLUSTER if each["kind"] == "Pod")
    paths = written(tmp_path, {"old": CLUSTER, "new": running | {"status": {"phase": "Failed"}}})

    with pytest.raises(InputError, match="two different versions of Pod"):
        read(order(paths))


def test_an_empty_file_among_several_is_refused(tmp_path):
    with pytest.raises(InputError, match="pods: it is empty"):
        read(written(tmp_path, {"nodes": CLUSTER, "pods": b""}))


def test_a_folder_is_its_json_and_yaml_files_at_any_depth(tmp_path):
    files = {"a.json": CLUSTER[:4], "x/y/b.YAML": CLUSTER[4:6], "x/c.yml": CLUSTER[6:]}
    written(tmp_path, files | {"x/logs.txt": GHOST, ".git/d.json": GHOST, "._a.json": b"\x00\x05"})
    assert read([tmp_path]) == EXPECTED

    written(tmp_path, {"values.yaml": b"mode: observe", "words/notes.txt": b""})
    with pytest.raises(InputError, match=r"values\.yaml: .* has no kind"):
        read([tmp_path])
    with pytest.raises(InputError, match="words: the folder has no"):
        read([tmp_path / "words"])


@pytest.mark.parametrize("piece", [text.PIECE, 37])
@pytest.mark.parametrize("form", ["json", "yaml"])
@pytest.mark.parametrize("log", LOGS)
def test_nothing_in_a_log_is_taken_for_an_object(tmp_path, monkeypatch, log, form, piece):
    monkeypatch.setattr(text, "PIECE", piece)

    assert read(written(tmp_path, {"dump": cluster_info(form, LOGS[log])})) == EXPECTED


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_cluster_info_is_read_as_powershell_saves_it(tmp_path, form):
    saved = cluster_info(form, LOGS["JSON"]).decode().replace("\n", " \r\n").encode("utf-16")

    assert read(written(tmp_path, {"dump": saved})) == EXPECTED


@seeded
@given(st.integers(1, 3000), st.sampled_from(list(LOGS.values())))
def test_it_does_not_matter_where_the_pieces_of_a_log_end(size, log):
    kept = b'{"a": "' + START[:-1].encode() + b'"}\n'
    whole = kept + (START.encode() + log * 9 + b"." + END.encode()) * 2
    pieces = (whole[at : at + size] for at in range(0, len(whole), size))

    assert b"".join(without_logs(pieces)).strip() == kept.strip()


def test_cluster_info_that_is_cut_within_a_log_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"cut short.*of pod shop/web never end"):
        read(written(tmp_path, {"dump": cluster_info()[:-9]}))


def test_of_a_namespace_that_cluster_info_lists_twice_the_later_counts(tmp_path):
    twice = cluster_info(namespaces=["kube-system"] * 2).replace(b'"nodeName": "b1"', b'"nodeName": "a1"', 1)

    pods = read_cluster_files(written(tmp_path, {"dump": twice})).snapshot.pods

    assert sorted(pod.node for pod in pods) == ["a1", "b1"]


def test_cluster_info_passes_no_check_that_needs_what_it_leaves_out(tmp_path):
    budgets = {"kind": "PodDisruptionBudgetList", "apiVersion": "policy/v1", "items": []}
    files = {"all": cluster_info(), "two": cluster_info(namespaces=NAMESPACES[::2]), "budgets": budgets}
    every, two, budgets = (["--cluster", path] for path in written(tmp_path, files))

    [note] = json.loads(podspread("drill", *every, "--fail-on=down", "-o", "json").stdout)["warnings"]
    assert "namespaces, poddisruptionbudgets" in note
    assert "the pods of kube-system, shop; any other namespace is not judged" in note
    assert "only some namespaces" in podspread("drill", *two, "--fail-on=down", exits=2).stderr
    assert "poddisruptionbudgets" in podspread("drill", *every, "--fail-on=budget", exits=2).stderr
    podspread("drill", *every, *budgets, "--fail-on=budget")
    assert "namespaces" in podspread("plan", *every, "--check", exits=2).stderr
    podspread("plan", *every, "--check", "--policy=default")
