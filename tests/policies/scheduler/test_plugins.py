"""A user's own filter: the worked example, passed in and installed, and plugins that are at fault."""

import ast
import operator
import runpy
import shutil
import subprocess
import sys

import pytest
import yaml

from podspread import policies
from podspread.policies.model.decoding import kept_fields
from podspread.webhook.reconciler.cache import watched_kinds
from tests.builders import named, with_metadata
from tests.policies.scenes import Scene
from tests.policies.scheduler.asking import NODES, new
from tests.webhook.cli.running import ROOT, planned, refusal

EXAMPLE = ROOT / "examples/plugin"
CLUSTER = EXAMPLE / "cluster.yaml"
OBJECTS = yaml.safe_load(CLUSTER.read_text())["items"]
LicenceSeats = runpy.run_path(EXAMPLE / "licences.py")["LicenceSeats"]


def plan_of(objects, **options):
    snapshot = policies.Snapshot.from_objects(objects, **options)
    return policies.plan(snapshot, policies.load_config()).to_dict()


def outcome(plan):
    (workload,) = plan["workloads"]
    return len(workload["moves"]), [(each["reason"], each["message"]) for each in workload["blocked"]]


ONE_SEAT = (1, [("NoRoom", "zone b has no free seat of the licence solver")])


def test_a_plugin_that_is_passed_in_hears_of_each_planned_move():
    assert outcome(plan_of(OBJECTS)) == (2, [])
    assert outcome(plan_of(OBJECTS, filters=[LicenceSeats])) == ONE_SEAT


def test_a_plugin_that_cannot_predict_stops_the_moves():
    plan = plan_of([each for each in OBJECTS if each["kind"] != "Licence"], filters=[LicenceSeats])

    assert outcome(plan) == (0, [("CannotPredict", "the pod needs Licence solver, which was not found")])


def test_an_installed_plugin_is_found_by_the_plan_command(tmp_path):
    source, site = shutil.copytree(EXAMPLE, tmp_path / "source"), tmp_path / "site"
    install = ["install", "--quiet", "--no-index", "--no-build-isolation", "--no-deps", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", *install, source], check=True)

    assert outcome(planned("--cluster", CLUSTER, env={"PYTHONPATH": str(site)})) == ONE_SEAT


@pytest.mark.parametrize(
    ("target", "fault"), [("absent:Filter", "does not load"), ("json:loads", "is not a subclass of Filter")]
)
def test_a_broken_entry_point_gets_one_message(tmp_path, target, fault):
    (info := tmp_path / "broken-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[podspread.filters]\nbroken = {target}\n")

    line = refusal("plan", "--cluster", CLUSTER, env={"PYTHONPATH": str(tmp_path)})

    assert f"the filter plugin broken ({target}) {fault}" in line


def test_what_is_passed_in_must_be_a_filter_class():
    with pytest.raises(policies.InputError, match="is not a subclass of Filter"):
        policies.Snapshot.from_objects(NODES, filters=[LicenceSeats(policies.Snapshot())])


def test_a_plugin_cannot_let_in_a_node_that_another_filter_refused():
    class Generous(policies.Filter):
        def narrow(self, pod, nodes):
            return self.snapshot.nodes

    snapshot = policies.Snapshot.from_objects(NODES, filters=[Generous])

    assert snapshot.feasible_nodes(new(nodeSelector={"kubernetes.io/hostname": "b1"})) == ["b1"]


def test_the_first_example_of_the_library_page_runs():
    code = (ROOT / "docs/reference/library.md").read_text().split("```python\n")[1].partition("```")[0]

    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True)

    nodes, patch, plan, drill = map(ast.literal_eval, done.stdout.splitlines())
    assert "a1" in nodes
    assert {"/spec/affinity", "/spec/topologySpreadConstraints"} & {each["path"] for each in patch}
    assert any(each["moves"] for each in plan["workloads"])
    assert [each["domain"] for each in drill["failures"]] == ["a"]


@pytest.mark.parametrize("hook", ["placed", "removed"])
def test_a_fork_reverts_even_if_a_plugin_raises(hook):
    def fail(self, pod):
        raise ZeroDivisionError

    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 2})
    faulty = type("Faulty", (policies.Filter,), {"narrow": lambda self, pod, nodes: nodes, hook: fail})
    snapshot = policies.Snapshot.from_objects(scene.objects, filters=[faulty])
    assert snapshot.feasible_nodes(new(cpu="16")) == ["b1"]

    with pytest.raises(ZeroDivisionError), snapshot.fork():
        snapshot.place(snapshot.pods.on("a1")[0], "b1")

    assert [len(snapshot.pods.on(node)) for node in ("a1", "b1")] == [2, 0]
    assert snapshot.feasible_nodes(new(cpu="16")) == ["b1"]


def test_a_fork_reverts_all_of_its_changes_although_a_plugin_raises_while_it_does():
    class Faulty(policies.Filter):
        def removed(self, pod):
            if pod.node == "b1":
                raise ZeroDivisionError

        def narrow(self, pod, nodes):
            return nodes

    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 2})
    snapshot = policies.Snapshot.from_objects(scene.objects, filters=[Faulty])

    with snapshot.fork():
        for pod in list(snapshot.pods.on("a1")):
            snapshot.place(pod, "b1")

    assert [len(snapshot.pods.on(node)) for node in ("a1", "b1")] == [2, 0]


@pytest.mark.parametrize("combine", [operator.and_, operator.or_, operator.xor, operator.sub])
def test_the_nodes_of_different_snapshots_do_not_combine(combine):
    first, second = Scene("a1", "b1").snapshot(), Scene("b1").snapshot()

    with pytest.raises(policies.InputError, match="different snapshots"):
        combine(first.nodes, second.nodes)


SERVICE = policies.Kind("v1", "Service", "services")


class PinnedByService(policies.Filter):
    kinds = (SERVICE,)

    def narrow(self, pod, nodes):
        service = self.snapshot.get(SERVICE, "web", namespace="shop")
        return nodes.named([service["metadata"]["annotations"]["example.com/node"]])


def test_a_plugin_gets_the_whole_of_a_kind_of_which_podspread_reads_a_part(monkeypatch):
    monkeypatch.setattr(kept_fields, "_CUT_DOWN", dict(kept_fields._CUT_DOWN))
    service = with_metadata(named("v1", "Service", "web", "shop"), annotations={"example.com/node": "b1"})

    snapshot = policies.Snapshot.from_objects([*NODES, service], filters=[PinnedByService])

    assert snapshot.feasible_nodes(new()) == ["b1"]
    assert [kind.name for kind in watched_kinds(snapshot, policies.load_config())].count("Service") == 1
