"""Two promises: what was written against a release still works, and what a release stored still opens whole.

Each folder under releases/ was written by that commit, through record.py. Additions pass; removals fail.
"""

import json
from base64 import b64decode
from pathlib import Path
from types import SimpleNamespace

import pytest

from podspread.certs import keyring, trust
from podspread.certs.issue import issued
from podspread.policies import Snapshot, load_config, mutate
from podspread.policies.config.load import load_values
from podspread.policies.model import OwnerRef
from podspread.policies.model.annotations.applied import applied_to
from podspread.policies.model.annotations.leaving import as_put_back, leaving_of
from podspread.policies.model.decoding.decode import from_dict
from podspread.policies.moves import history
from podspread.policies.moves.ledger import Ledger
from podspread.policies.planner.upkeep.deletion_costs import has_our_cost
from podspread.policies.reasons import Reason
from podspread.webhook.reconciler.metrics import Metrics
from tests.charts.rendering import Rendered, template
from tests.compatibility import surface
from tests.webhook.admission.reviews import replica, review
from tests.webhook.admission.standalone import post, standalone
from tests.webhook.cli.running import planned

RELEASES = sorted(Path(__file__).with_name("releases").iterdir())
# Each of these has its upgrade step in CHANGELOG.md.
REMOVED = {"Snapshot.commit"}
NEW_DEFAULTS = (
    "/policies/dns/rebalance/method was 'evict'",
    *(f"/policies/{name}/rebalance/protect/empty_dir was False" for name in ("default", "dns")),
)


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def folder(request):
    return request.param


@pytest.fixture
def recorded(folder):
    return read(folder / "surface.json")


@pytest.fixture(scope="module")
def webhook(tmp_path_factory):
    with standalone(tmp_path_factory.mktemp("webhook")) as running:
        yield running


def read(file):
    return json.loads(file.read_text())


def stored_as(name):
    """That file of each release that has the format."""
    return [folder / name for folder in RELEASES if (folder / name).exists()]


def release_of(file):
    return file.parent.name


def lost(old, new, path=""):
    """The paths at which `new` lacks or changes something of `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        missing = [f"{path}/{key} is gone" for key in old if key not in new]
        return missing + [it for key in old if key in new for it in lost(old[key], new[key], f"{path}/{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return lost(dict(enumerate(old)), dict(enumerate(new)), path)
    return [] if old == new else [f"{path} was {old!r}, and is {new!r}"]


def newly_required(old, new):
    return [
        f"{name} {key}"
        for name in old
        for key, parameter in new[name].items()
        if key not in old[name] and parameter["default"] == "required"
    ]


def test_the_comparison_sees_a_removal_and_a_change_but_not_an_addition():
    old, new = {"a": 1, "b": [{"c": 2}]}, {"b": [{"c": 3, "d": 4}]}
    assert lost(old, new) == ["/a is gone", "/b/0/c was 2, and is 3"]


@pytest.mark.parametrize("part", ["library", "commands"])
def test_functions_and_commands_take_the_same_arguments(recorded, part):
    now, kept = (
        getattr(surface, part)(),
        {key: it for key, it in recorded[part].items() if key not in REMOVED},
    )
    assert lost(kept, now) == []
    assert newly_required(kept, now) == []


def test_labels_and_annotations_keep_their_names(recorded):
    assert lost(recorded["names"], surface.labels_and_annotations()) == []


def test_the_webhook_answers_on_the_same_routes(recorded, webhook):
    for path in recorded["routes"]:
        response, body = post(webhook.connect(), review(replica()), path)
        assert (response.status, json.loads(body)["response"]["allowed"]) == (200, True), path
    assert [webhook.get(path)[0] for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3


def test_the_webhooks_metrics_keep_their_names_types_and_labels(recorded, webhook):
    assert lost(recorded["metrics"]["webhook"], surface.metrics(webhook.get("/metrics")[1])) == []


def test_the_reconcilers_metrics_keep_their_names_types_and_labels(recorded):
    figure = SimpleNamespace(topology_key="zone", skew=2, allowed=1, stacked=True)
    status = SimpleNamespace(
        policy="default",
        keys=[figure],
        reasons={Reason.BACKING_OFF},
        move="",
        risk_accepted=False,
        need=None,
        below_floor=0,
    )
    metrics = Metrics()
    metrics.statuses = {OwnerRef("shop", "Deployment.apps", "web"): status}
    metrics.gated_since = {"shop": 0}

    assert lost(recorded["metrics"]["reconciler"], surface.metrics(metrics.render().decode())) == []


def test_every_chart_value_still_renders_and_means_what_the_program_reads_in_it(folder):
    values = (folder / "values.yaml").read_text()
    assert load_config(Rendered(template(values)).config) == load_values(values)


def test_the_configuration_means_the_same(folder, recorded):
    config = load_config((folder / "config.yaml").read_text())
    changes = lost(recorded["config"], surface.attributes(config))
    assert [each for each in changes if not each.startswith(NEW_DEFAULTS)] == []


def test_a_dump_gives_the_same_workloads_and_skews(folder):
    old, new = read(folder / "plan.json"), planned("--cluster", folder / "dump.json")
    for workload in (*old["workloads"], *new["workloads"]):
        workload["blocked"] = "Paused" in [block["reason"] for block in workload["blocked"]]
        workload.pop("ifResumed", None)  # Like the other reasons, it depends on the clock.

    assert [workload["blocked"] for workload in old["workloads"]].count(True) == 1
    assert lost(old["workloads"], new["workloads"]) == []
    assert old.keys() <= new.keys()
    is_version_1 = read(folder / "dump.json")["podspread"]["version"] == 1
    assert sum("dump of version 1 may lack" in each for each in new["warnings"]) == is_version_1


def test_the_state_opens_whole(folder):
    stored = read(folder / "state.json")
    rewritten = json.loads(Ledger.loads(json.dumps(stored)).dumps())
    for state in (stored, rewritten):
        del state["version"]
        for move in state["moves"].values():
            move["newest"]["uids"].sort()

    assert all(stored[part] for part in ("moves", "histories", "spent"))
    assert lost(stored, rewritten) == []


def test_the_certificate_secret_opens_whole_and_is_trusted(folder):
    stored = {key: b64decode(value) for key, value in read(folder / "secret.json").items()}
    ring = keyring.loads(stored)

    assert lost(stored, keyring.dumps(ring)) == []
    host, then = "podspread.podspread.svc", issued(ring.serving)
    assert trust.why_refused(ring.serving, ring.bundle, host=host, now=then) is None


def test_the_annotations_on_pods_are_still_understood(folder):
    snapshot = Snapshot.from_objects(read(folder / "dump.json")["items"])
    pods = [pod for pod in snapshot.placed_pods() if pod.labels.get("app") == "web"]
    admitted = [pod for pod in pods if "podspread.dev/applied" in pod.annotations]

    assert [has_our_cost(pod.annotations) for pod in pods] == [True] * 4
    assert len(admitted) == 2
    for pod in admitted:
        stored = json.loads(pod.annotations["podspread.dev/applied"])
        assert lost(stored, json.loads(applied_to(pod).dumps())) == []


@pytest.mark.parametrize("file", stored_as("history.json"), ids=release_of)
def test_the_history_opens_whole(file):
    moves = history.loads(file.read_text())

    assert len(moves) == 2
    assert lost(read(file)["moves"], json.loads(history.dumps(moves))["moves"]) == []


@pytest.mark.parametrize("file", stored_as("surged-pod.json"), ids=release_of)
def test_a_surged_pod_can_still_be_put_back(file):
    pod = from_dict(read(file))
    leaving = leaving_of(pod)

    assert lost(json.loads(pod.annotations["podspread.dev/leaving"]), json.loads(leaving.dumps())) == []
    back = as_put_back(pod, leaving)
    assert back.controller.name == f"web-{back.labels['pod-template-hash']}"


def test_the_result_of_mutate_keeps_its_attributes():
    result = mutate(replica(), load_config())
    assert (result.policy, list(result.warnings), result.patch[0]["op"]) == ("default", [], "add")
