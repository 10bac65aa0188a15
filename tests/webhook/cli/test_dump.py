"""What `dump` tells of a cluster and of an installation."""

import json

import pytest
from click.testing import CliRunner

from podspread.policies.moves.ledger import Ledger
from podspread.webhook.cli import dump as command
from podspread.webhook.cluster.release.find_release import Installed
from tests.builders import container, named
from tests.policies.scenes import Scene
from tests.webhook.cli.test_unknown_kinds import Cluster, stacked
from tests.webhook.reconciler.surging import in_phase, surging
from tests.webhook.reconciler.world import MINUTE

SECRET = "registry.internal/hunter2"


@pytest.fixture
def dumped(monkeypatch):
    def run(state):
        assert SECRET in state
        monkeypatch.setattr(command, "connect", lambda **_: Cluster(stacked(), "", None))
        monkeypatch.setattr(command, "find_installed", lambda *_, **__: Installed("tools", "it", "", state))
        done = CliRunner().invoke(command.dump, catch_exceptions=False)
        assert SECRET not in done.stdout
        return Ledger.loads(json.loads(done.stdout)["podspread"]["installed"]["ledger"]), done.stderr

    return run


def test_a_dump_has_a_back_off_but_not_the_denial_that_caused_it(dumped):
    cluster = (world := surging()).cluster
    denied = {"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": SECRET}
    world.run(MINUTE, until=in_phase(world, "detached"))
    cluster.patch(cluster.get("ReplicaSet", "web-h1", "shop"), {"status": {"conditions": [denied]}})
    world.run(MINUTE, until=world.results)

    ledger, _ = dumped(cluster.ledger.dumps())

    [stored], [told] = cluster.ledger.last_moves.values(), ledger.last_moves.values()
    assert told.until == stored.until > 0


def test_a_dump_has_an_open_move_but_not_what_the_autoscaler_said(dumped):
    scene = Scene("a1")
    scene.deployment("web", {"a1": 2})
    world = surging(scene, requestRoom=True)
    world.run(MINUTE, until=in_phase(world, "waiting"))
    state = json.loads(world.cluster.ledger.dumps())
    [move] = state["moves"].values()
    move["room"]["said"] = SECRET

    assert dumped(json.dumps(state))[0].moves == world.cluster.ledger.moves


def test_a_state_that_cannot_be_read_is_left_out_of_a_dump(dumped):
    ledger, notes = dumped(json.dumps({"version": 99, "message": SECRET}))

    assert ledger == Ledger()
    assert "format version 99" in notes


def planted(*keys):
    return dict.fromkeys(keys, SECRET)


def cluster_with_secrets():
    env = [{"name": "URL", "value": f"https://me:{SECRET}@web.shop:80/{SECRET}"}, planted("name", "value")]
    mounts = [{"name": "tmp", "mountPath": "/tmp"} | planted("subPath"), {"name": "s", "mountPath": SECRET}]
    told = container() | planted("image", "workingDir") | {"command": [SECRET], "args": [SECRET], "env": env}
    told |= {"volumeMounts": mounts, "readinessProbe": {"httpGet": planted("path", "host")}}
    volumes = [{"name": "tmp", "emptyDir": {}}, {"name": "s", "secret": planted("secretName")}]
    volumes += [{"name": "n", "nfs": planted("server", "path")}, {"name": "r", "rbd": planted("image")}]
    scene = Scene("a1", "b1")
    rest = planted("serviceAccountName", "hostname") | {"hostAliases": [planted("ip")]}
    scene.deployment("web", {"a1": 2}, containers=[told], initContainers=[told], volumes=volumes, **rest)
    scene.stateful_set("db", {"a1": 1}, containers=[told], annotations=planted("vault"))
    scene.budget("web", "web", 1)
    peers = [{"to": [{"ipBlock": planted("cidr")}]}]
    metric = {"external": {"metric": planted("name")}}
    for version, kind, spec in (
        ("v1", "Service", {"selector": {"app": "web"}} | planted("clusterIP", "externalName")),
        ("v1", "ResourceQuota", {}),
        ("batch/v1", "Job", {"template": {"spec": {"containers": [told]}}}),
        ("apps/v1", "DaemonSet", {"template": {"spec": {"containers": [told]}}}),
        ("networking.k8s.io/v1", "NetworkPolicy", {"egress": peers}),
        ("autoscaling/v2", "HorizontalPodAutoscaler", {"metrics": [metric]}),
    ):
        scene.add(named(version, kind, "web", "shop", spec=spec))
    client = planted("url", "caBundle") | {"service": {"name": "web"} | planted("path")}
    hooks = [{"name": "gate", "clientConfig": client}]
    scene.add(named("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "a", webhooks=hooks))
    for each in scene.objects:
        each["metadata"] |= {"annotations": planted("note"), "managedFields": [planted("manager")]}
        each.setdefault("spec", {}).update(planted("providerID"))
        status = each.setdefault("status", {})
        status |= planted("message", "podIP") | {"addresses": [planted("address")]}
        status["containerStatuses"] = [planted("image", "imageID") | {"lastState": planted("terminated")}]
        status["conditions"] = [{"type": "ReplicaFailure", "status": "True"} | planted("message")]
    return scene.objects


def test_a_dump_has_every_object_and_nothing_that_was_planted_in_them(monkeypatch):
    objects = cluster_with_secrets()
    monkeypatch.setattr(command, "connect", lambda **_: Cluster(objects, "", None))
    monkeypatch.setattr(command, "find_installed", lambda *_, **__: None)

    written = CliRunner().invoke(command.dump, catch_exceptions=False).stdout

    assert len(json.loads(written)["items"]) == len(objects)
    assert "hunter2" not in written
