"""`plan` and `dump` on the real control plane, with accounts that may only list."""

import json
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from podspread.policies import Snapshot, kinds
from podspread.webhook.cli.input.files import read_snapshot
from podspread.webhook.cluster import api as cluster_api
from podspread.webhook.cluster.list_all import read_cluster
from tests.builders import named
from tests.charts.installed_config import rendered
from tests.sandbox import objects
from tests.sandbox.tools import tool
from tests.sandbox.waiting import wait_for
from tests.webhook.cli.running import by_name, planned, podspread, reasons, refusal

ESSENTIAL = [
    "nodes",
    "namespaces",
    "pods",
    "deployments",
    "replicasets",
    "statefulsets",
    "poddisruptionbudgets",
    *(kind.plural for kind in kinds.for_plan()),
]
LATER = ["--at", "2100-01-01T00:00Z"]  # All has settled, and no message counts seconds.
SECRET = "hunter2"


def reader(cluster, name, resources):
    """The arguments for an account which may list these resources, and do nothing else."""
    rules = [{"apiGroups": ["*"], "resources": resources, "verbs": ["list"]}]
    return ["--kubeconfig", cluster.add_account(name, rules)]


def user(name):
    return f"system:serviceaccount:default:{name}"


@pytest.fixture
def shop(cluster):
    """`web` is on one of two nodes, and full of things that a bug report must not show."""
    cluster.add_nodes("a1", "b1", annotations={"example.com/note": SECRET})
    cluster.add_namespace("shop", policy="default")
    volumes = [{"name": "keys", "secret": {"secretName": SECRET}}, {"name": "scratch", "emptyDir": {}}]
    web = objects.deployment("web", "shop", annotations={"note": SECRET}, volumes=volumes)
    web["spec"]["template"]["spec"]["containers"][0] |= {
        "image": SECRET,
        "command": [SECRET],
        "env": [{"name": "PASSWORD", "value": SECRET}],
    }
    cluster.place(web, {"a1": 4})
    return cluster


def add_volume(cluster):
    size = {"accessModes": ["ReadWriteMany"]}
    csi = {"driver": "example.com", "volumeHandle": SECRET, "volumeAttributes": {"password": SECRET}}
    metadata = {"name": "files", "annotations": {"note": SECRET}}
    spec = size | {"capacity": {"storage": "1Gi"}, "csi": csi, "mountOptions": [SECRET]}
    cluster.create({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec})
    spec = size | {"resources": {"requests": {"storage": "1Gi"}}, "volumeName": "files"}
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": spec}
    cluster.create(claim | {"metadata": metadata | {"namespace": "shop"}})


def install_configuration(cluster, namespace, values):
    """Only the chart's ConfigMap, which is all that `plan` looks for."""
    cluster.add_namespace(namespace)
    documents = filter(None, yaml.safe_load_all(rendered(values)))
    (config,) = (each for each in documents if "config.yaml" in each.get("data", ()))
    cluster.create(config | {"metadata": config["metadata"] | {"namespace": namespace}})


def test_a_dump_tells_a_drill_who_needs_whom_and_who_is_alike_without_a_value(shop):
    certificate = f"-----BEGIN CERTIFICATE-----\n{SECRET}"
    for name, node in (("cart", "a1"), ("cart-two", "b1")):
        cart = objects.deployment(name, "shop", labels={"part": "cart"})
        cart["spec"]["template"]["spec"]["containers"][0] |= {
            "args": [f"--web=https://admin:{SECRET}@web/{SECRET}", f"--mail={SECRET}.{SECRET}:25"],
            "env": [{"name": "DB_HOST", "value": SECRET}, {"name": SECRET, "value": certificate}],
        }
        shop.place(cart, {node: 1})
    for name, selector in (("web", {"app": "web"}), ("cart", {"part": "cart"})):
        shop.create(
            named("v1", "Service", name, "shop", spec={"selector": selector, "ports": [{"port": 443}]})
        )
    account, drill = reader(shop, "drill", ["*"]), ["drill", "--lose", "zone=a", "-o", "json"]

    [live] = json.loads(podspread(*drill, *account).stdout)["failures"]
    dump, again = (podspread("dump", *account).stdout for _ in range(2))

    assert [(it["name"], it["needs"]) for it in live["affected"]] == [
        ("cart", "shop/web"),
        ("cart-two", "shop/web"),
    ]
    assert by_name(live)["cart"]["together"] == ["cart-two"]
    assert json.loads(podspread(*drill, "--cluster", "-", stdin=dump).stdout)["failures"] == [live]
    assert SECRET not in dump
    assert json.loads(dump)["podspread"]["programs"][0][1]["settings"] not in again


def test_a_live_plan_equals_that_of_a_dump_and_of_kubectls_output(shop, tmp_path, monkeypatch):
    add_volume(shop)
    account = reader(shop, "all", ["*"])
    live = planned(*account, *LATER)
    assert len(by_name(live)["web"]["moves"]) == 2

    dump = podspread("dump", *account).stdout
    assert SECRET not in dump
    assert planned("--cluster", "-", *LATER, stdin=dump) == live
    assert shop.audit.writes(user=user("all")) == []

    get = [tool("kubectl"), f"--kubeconfig={shop.kubeconfig}", f"--cache-dir={tmp_path}", "get", "-A"]
    for form in ("json", "yaml"):
        text = subprocess.check_output(
            [*get, "nodes,ns,pods,deploy,rs,sts,pv,pvc,pdb", "-o", form], text=True
        )
        assert planned("--cluster", "-", *LATER, stdin=text)["workloads"] == live["workloads"]

    def drilled(*source):
        """Less the advice, which names a namespace's policy. cluster-info has no Namespaces."""
        failures = json.loads(podspread("drill", "-o", "json", *source).stdout)["failures"]
        return [it | {"workloads": [each | {"advice": ""} for each in it["workloads"]]} for it in failures]

    assert "A simulation of <b>the cluster at 127." in podspread("drill", "-o", "html", *account).stdout

    info, expected = [*get[:3], "cluster-info", "dump", "-A"], drilled(*account)
    for form in ("json", "yaml"):
        (printed := tmp_path / f"printed.{form}").write_bytes(subprocess.check_output([*info, "-o", form]))
        subprocess.check_output([*info, "-o", form, f"--output-directory={tmp_path / form}"])
        assert drilled("--cluster", printed) == drilled("--cluster", tmp_path / form) == expected

    # Not only this plan: whatever the core reads is the same, however small the pages.
    (path := tmp_path / "dump.json").write_text(dump)
    monkeypatch.setattr(cluster_api, "PAGE_SIZE", 3)
    read = read_cluster(cluster_api.connect(kubeconfig=str(account[1])), kinds.FOR_DUMP)
    dumped = read_snapshot(str(path))
    for kind in kinds.CORE:
        assert read.stored(kind) == dumped.stored(kind)
    assert all(map(dumped.knows, Snapshot().kinds))


def test_a_forbidden_kind_is_unknown_unless_no_plan_can_do_without_it(shop, tmp_path):
    add_volume(shop)
    claim = {"name": "files", "persistentVolumeClaim": {"claimName": "files"}}
    shop.place(objects.deployment("files", "shop", volumes=[claim]), {"a1": 2})
    (values := tmp_path / "values.yaml").write_text(
        "policies: {default: {rebalance: {protect: {persistentVolume: no}}}}"
    )
    account = reader(shop, "some", ESSENTIAL)

    dump = podspread("dump", *account)
    assert "persistentvolumeclaims" in dump.stderr
    for source in (account, ["--cluster", "-"]):
        plan = by_name(planned(*source, "--values", values, *LATER, stdin=dump.stdout))
        assert len(plan["web"]["moves"]) == 2
        assert (plan["files"]["moves"], reasons(plan["files"])) == ([], {"CannotPredict"})
        assert "PersistentVolumeClaim" in plan["files"]["blocked"][0]["message"]
    hidden, forbidden = planned(*account)["warnings"]
    assert "cannot see an installed configuration" in hidden
    assert forbidden.startswith("csidrivers, ")
    assert "(the account lacks the right)" in forbidden
    assert "csidrivers" not in str(planned("--kubeconfig", shop.kubeconfig)["warnings"])

    account = reader(shop, "few", ESSENTIAL[1:])
    for command in ("plan", "dump"):
        assert "may not list nodes" in refusal(command, *account)


def test_a_cordon_whose_taint_has_no_time_is_dated_by_its_managed_fields(shop):
    """The sandbox's taints have no time. One manager made the node, and cordons it a second later or more."""
    created = shop.api.get("Node", "a1")["metadata"]["creationTimestamp"]
    before = datetime.fromisoformat(wait_for(lambda: (now := objects.now()) > created and now))
    shop.cordon("a1")
    after = datetime.now(UTC)
    assert "timeAdded" not in str(shop.api.get("Node", "a1"))
    account = ["--kubeconfig", shop.kubeconfig]
    dump = podspread("dump", *account).stdout

    def web_at(time, source):
        return by_name(planned(*source, "--at", f"{time:%FT%TZ}", stdin=dump))["web"]

    for source in (account, ["--cluster", "-"]):
        assert reasons(web_at(before + timedelta(seconds=3599), source)) == {"NotSettled"}
        assert web_at(after + timedelta(hours=1), source)["moves"]


def test_the_installed_configuration_and_state_count_unless_another_is_given(shop, tmp_path):
    account = ["--kubeconfig", shop.kubeconfig, *LATER]
    install_configuration(shop, "tools", "policies: {default: {spread: {host: null, zone: {extraSkew: 1}}}}")
    workload = {"namespace": "shop", "kind": "Deployment.apps", "name": "web"}
    history = {"workload": workload, "ended": 4e9, "failure": "it came back", "failures": 1, "until": 4e9}
    state = {"state.json": json.dumps({"version": 1, "histories": {"shop/Deployment.apps/web": history}})}
    metadata = {"name": "podspread-state", "namespace": "tools"}
    shop.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": state})

    done = podspread("plan", "-o", "json", *account)
    web = by_name(json.loads(done.stdout))["web"]
    assert (len(web["moves"]), reasons(web)) == (1, set())
    assert "BackingOff" in reasons(by_name(planned("--kubeconfig", shop.kubeconfig))["web"])
    assert "installed as tools/podspread" in done.stderr

    (defaults := tmp_path / "values.yaml").touch()
    given = planned(*account, "--values", defaults)
    assert len(by_name(given)["web"]["moves"]) == 2

    dumped = planned(
        "--cluster", "-", *LATER, stdin=podspread("dump", "--kubeconfig", shop.kubeconfig).stdout
    )
    assert by_name(dumped)["web"] == web

    install_configuration(shop, "other", "policies: {default: null}")
    assert "other/podspread, tools/podspread" in refusal("plan", *account)
    assert planned(*account, "--installation", "other")["workloads"] == []
