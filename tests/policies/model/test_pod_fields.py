"""Every field of the Kubernetes client's PodSpec is modelled, irrelevant to placement, or CannotPredict.

When a newer client adds a field, these tests fail until someone has read what the scheduler does with it.
"""

import json

import pytest
from kubernetes import client

from podspread.policies import CannotPredict, Snapshot, kinds
from podspread.policies.formats.redaction import redacted
from podspread.policies.model.decoding.decode import from_dict, read_template
from tests import builders as make
from tests.sandbox import objects

# Each modelled field has a value that must change the decoded pod.
MODELLED = {
    "affinity": make.affinity(nodes=make.in_zones("a")),
    "containers": [make.container(cpu="3")],
    "evictionResponders": [{"name": "example.com/hand-over"}],
    "hostNetwork": False,
    "hostUsers": False,
    "initContainers": [make.container(cpu="3")],
    "nodeName": "a1",
    "nodeSelector": {"disk": "ssd"},
    "os": {"name": "windows"},
    "overhead": {"cpu": "1"},
    "preemptionPolicy": "Never",
    "priority": 5,
    "priorityClassName": "system-node-critical",
    "resourceClaims": make.from_templates("gpu"),
    "resources": {"requests": {"cpu": "3"}},
    "runtimeClassName": "kata",
    "schedulerName": "other",
    "schedulingGates": [{"name": "example.com/wait"}],
    "terminationGracePeriodSeconds": 5,
    "tolerations": [{"operator": "Exists"}],
    "topologySpreadConstraints": [objects.spread("web", objects.ZONE)],
    "volumes": make.mounts("data"),
}
CANNOT_PREDICT = {"schedulingGroup": {"podGroupName": "ring"}}
IRRELEVANT = {
    "activeDeadlineSeconds",
    "automountServiceAccountToken",
    "dnsConfig",
    "dnsPolicy",
    "enableServiceLinks",
    "ephemeralContainers",  # They have no resources or ports, and a replacement starts without them.
    "hostAliases",
    "hostIPC",
    "hostPID",
    "hostname",
    "hostnameOverride",
    "imagePullSecrets",
    "readinessGates",  # The Ready condition includes them.
    "restartPolicy",
    "securityContext",
    "serviceAccount",
    "serviceAccountName",
    "setHostnameAsFQDN",
    "shareProcessNamespace",
    "subdomain",
}

MODELLED_IN_A_CONTAINER = {
    "ports": [make.host_port(81)],
    "resources": {"requests": {"cpu": "3"}},
    "restartPolicy": "Always",
    "restartPolicyRules": [{"action": "RestartAllContainers"}],
    "volumeMounts": [{"name": "a"}, {"name": "b", "bindMountOptions": ["noexec"]}],
}
IRRELEVANT_IN_A_CONTAINER = {
    "args",
    "command",
    "env",
    "envFrom",
    "image",  # It affects scoring only.
    "imagePullPolicy",
    "lifecycle",
    "livenessProbe",
    "name",
    "readinessProbe",
    "resizePolicy",
    "securityContext",
    "startupProbe",
    "stdin",
    "stdinOnce",
    "terminationMessagePath",
    "terminationMessagePolicy",
    "tty",
    "volumeDevices",
    "workingDir",
}

INIT = make.container("init", cpu="1")
BASE = {
    "hostNetwork": True,
    "containers": [make.container(cpu="1", ports=[{"containerPort": 80}])],
    "initContainers": [INIT],
}
CHANGES = {name: {name: value} for name, value in (MODELLED | CANNOT_PREDICT).items()} | {
    f"container {name}": {"initContainers": [INIT | {name: value}]}
    for name, value in MODELLED_IN_A_CONTAINER.items()
}
CHANGES["container ports"] = {"containers": [make.container(cpu="1", ports=MODELLED_IN_A_CONTAINER["ports"])]}


def dumped(kind, obj):
    return json.loads(redacted(kind, json.dumps(obj).encode()))


@pytest.mark.parametrize(
    ("model", "tables"),
    [
        (client.V1PodSpec, [MODELLED, CANNOT_PREDICT, IRRELEVANT]),
        (client.V1Container, [MODELLED_IN_A_CONTAINER, IRRELEVANT_IN_A_CONTAINER]),
    ],
)
def test_every_field_is_in_exactly_one_table(model, tables):
    assert sorted(name for table in tables for name in table) == sorted(model.attribute_map.values())


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_field_that_matters_is_read_from_a_pod_a_template_and_a_dump(change):
    before, after = (objects.pod("web", **spec) for spec in (BASE, BASE | change))
    assert from_dict(dumped(kinds.POD, after)) == from_dict(after) != from_dict(before)

    before, after = (objects.stateful_set("web", **spec) for spec in (BASE, BASE | change))
    templates = [
        read_template(from_dict(it).template) for it in (dumped(kinds.STATEFUL_SET, after), after, before)
    ]
    assert templates[0] == templates[1] != templates[2]


def test_an_irrelevant_field_is_not_read():
    init = INIT | dict.fromkeys(IRRELEVANT_IN_A_CONTAINER, "anything")
    pod = objects.pod("web", **BASE | dict.fromkeys(IRRELEVANT, "anything") | {"initContainers": [init]})

    assert from_dict(pod) == from_dict(objects.pod("web", **BASE))


@pytest.mark.parametrize("name", CANNOT_PREDICT)
def test_a_field_that_is_not_simulated_is_not_guessed_at(name):
    with pytest.raises(CannotPredict):
        Snapshot.from_objects([objects.node("a1")]).feasible_nodes(objects.pod("web", **CHANGES[name]))


def test_a_dump_keeps_the_parts_of_a_status_that_matter():
    pod = objects.pod("web", annotations={"karpenter.sh/do-not-disrupt": "1h"})
    for status in (
        {"startTime": "2026-01-01T00:00:00Z"},
        {"resources": {"requests": {"cpu": "3"}}},
        {"allocatedResources": {"cpu": "3"}},
        {"extendedResourceClaimStatus": {"resourceClaimName": "made"}},
    ):
        changed = pod | {"status": status}
        assert from_dict(dumped(kinds.POD, changed)) == from_dict(changed) != from_dict(pod)

    node = make.declaring(objects.node("a1"), "VolumeBindMountOptions")
    assert from_dict(dumped(kinds.NODE, node)).declared_features == ("VolumeBindMountOptions",)


def test_siblings_share_a_spec_although_each_mounts_a_token_of_its_own():
    def sibling(suffix):
        mounts = [{"name": f"kube-api-access-{suffix}", "mountPath": "/token"}]
        return from_dict(objects.pod(suffix, containers=[make.container() | {"volumeMounts": mounts}]))

    assert sibling("abcde").spec is sibling("fghij").spec
