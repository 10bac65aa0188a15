"""Each value takes effect, and each mistake is named by its path."""

import re

import pytest
import yaml

from podspread.policies.config.load import load_config, load_values
from tests.charts.rendering import EVERYTHING, render
from tests.sandbox.helm import HelmError
from tests.sandbox.objects import HOSTNAME, ZONE
from tests.sandbox.release import CHART

DIGEST = "sha256:" + "0" * 64
ON_SYSTEM_NODES = {
    "requiredDuringSchedulingIgnoredDuringExecution": {
        "nodeSelectorTerms": [{"matchExpressions": [{"key": "system", "operator": "Exists"}]}]
    }
}


def nested(path: str, value) -> dict:
    for key in reversed(path.split(".")):
        value = {key: value}
    return value


def test_the_values_for_every_pod_reach_every_pod():
    settings = {
        "imagePullSecrets": [{"name": "registry"}],
        "tolerations": [{"key": "system", "operator": "Exists"}],
        "nodeSelector": {"pool": "system"},
        "priorityClassName": "system-cluster-critical",
    }
    rendered = render(
        settings
        | {
            "image": {"repository": "example.invalid/podspread", "tag": "7", "pullPolicy": "Always"},
            "affinity": {"nodeAffinity": ON_SYSTEM_NODES},
            "podLabels": {"team": "platform", "app.kubernetes.io/component": "mine"},
            "podAnnotations": {"note": "kept"},
        }
    )

    assert rendered.pods.keys() == {"webhook", "reconciler", "cleanup"}
    for component, pod in rendered.pods.items():
        assert settings.items() <= pod["spec"].items()
        assert pod["spec"]["affinity"]["nodeAffinity"] == ON_SYSTEM_NODES
        assert pod["metadata"]["labels"]["team"] == "platform"
        assert pod["metadata"]["labels"]["app.kubernetes.io/component"] == component
        assert pod["metadata"]["annotations"] == {"note": "kept"}
        assert rendered.container(component)["image"] == "example.invalid/podspread:7"
        assert rendered.container(component)["imagePullPolicy"] == "Always"


def test_a_digest_wins_over_the_tag():
    assert (
        render({"image": {"tag": "7", "digest": DIGEST}}).container("webhook")["image"]
        == f"podspread@{DIGEST}"
    )


def test_the_webhooks_values_take_effect():
    webhook = {
        "replicas": 3,
        "port": 10260,
        "metricsPort": 10261,
        "hostNetwork": True,
        "failurePolicy": "Fail",
        "timeoutSeconds": 7,
        "resources": {"requests": {"cpu": "1"}, "limits": None},
    }

    rendered = render({"webhook": webhook, "service": {"port": 8443}})

    deployment, container = rendered.one("Deployment", "webhook"), rendered.container("webhook")
    assert deployment["spec"]["replicas"] == 3
    assert [port["containerPort"] for port in container["ports"]] == [10260, 10261]
    assert [rendered.option("webhook", it) for it in ("--port", "--metrics-port")] == ["10260", "10261"]
    assert container["resources"] == {"requests": {"cpu": "1", "memory": "128Mi"}}
    assert rendered.pods["webhook"]["spec"]["hostNetwork"] is True
    assert rendered.one("Service")["spec"]["ports"][0]["port"] == 8443
    entries = rendered.entries
    assert {(it["timeoutSeconds"], it["clientConfig"]["service"]["port"]) for it in entries.values()} == {
        (7, 8443)
    }
    assert [name for name, it in entries.items() if it["failurePolicy"] == "Ignore"] == ["daemons", "probe"]


def test_on_the_hosts_network_a_rollout_needs_no_spare_node():
    deployment = render({"webhook": {"hostNetwork": True, "port": 10260}}).one("Deployment", "webhook")

    assert deployment["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 1


@pytest.mark.parametrize(
    ("mode", "evacuate", "policies"),
    [("enforce", True, [("Ignore", 1)]), ("enforce", False, []), ("mutate", True, [])],
)
def test_the_webhook_is_shown_evictions_only_for_evacuation_and_cannot_hold_them_up(mode, evacuate, policies):
    values = {"mode": mode, "policies": {"default": {"rebalance": {"evacuate": evacuate}}}}
    entries = render(values | {"webhook": {"failurePolicy": "Fail", "timeoutSeconds": 30}}).entries

    found = (it for name, it in entries.items() if name == "evictions")
    assert [(it["failurePolicy"], it["timeoutSeconds"]) for it in found] == policies


def test_under_observe_the_webhook_cannot_fail_closed():
    entries = render({"mode": "observe", "webhook": {"failurePolicy": "Fail"}}).entries

    assert {it["failurePolicy"] for it in entries.values()} == {"Ignore"}


def test_the_reconcilers_values_take_effect():
    rendered = render({"reconciler": {"replicas": 3, "resources": {"limits": {"memory": "2Gi"}}}})

    assert rendered.one("Deployment", "reconciler")["spec"]["replicas"] == 3
    assert rendered.container("reconciler")["resources"]["limits"] == {"memory": "2Gi"}


def test_without_the_reconciler_it_has_no_pod_account_or_alert():
    rendered = render(EVERYTHING | {"reconciler": {"enabled": False}})

    assert not [it for it in rendered.objects if "reconciler" in it["metadata"]["name"]]
    assert "podspread_leader" not in str(rendered.one("PrometheusRule"))
    assert yaml.safe_load(rendered.config)["reconciler"]["enabled"] is False


@pytest.mark.parametrize(
    ("budget", "expected"),
    [({}, {"maxUnavailable": 1}), ({"minAvailable": "50%"}, {"minAvailable": "50%"})],
)
def test_the_disruption_budget_has_one_bound(budget, expected):
    spec = render({"podDisruptionBudget": budget}).one("PodDisruptionBudget")["spec"]

    assert {key: spec[key] for key in spec.keys() & {"minAvailable", "maxUnavailable"}} == expected


def test_optional_objects_come_only_when_asked_for():
    def kinds(values):
        return {it["kind"] for it in render(values).objects}

    off = {part: {"enabled": False} for part in ("podDisruptionBudget", "admissionPolicy", "cleanup")}

    assert kinds(EVERYTHING) - kinds({}) == {"NetworkPolicy", "ServiceMonitor", "PrometheusRule"}
    assert render(EVERYTHING).one("ConfigMap", "monitoring")["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert kinds({}) - kinds(off) == {
        "Job",
        "PodDisruptionBudget",
        "ValidatingAdmissionPolicy",
        "ValidatingAdmissionPolicyBinding",
    }


def test_the_strictest_network_policy_lets_the_reconciler_ask_the_webhook():
    api_server = [{"ipBlock": {"cidr": "192.0.2.0/28"}}]
    peers = {"webhookFrom": api_server, "apiServerTo": api_server, "metricsFrom": []}
    rendered = render({"networkPolicy": {"enabled": True} | peers})

    def selected(peers):
        [labels] = [peer["podSelector"]["matchLabels"].items() for peer in peers]
        return [name for name, pod in rendered.pods.items() if labels <= pod["metadata"]["labels"].items()]

    spec = rendered.one("NetworkPolicy")["spec"]
    assert spec["ingress"][0]["from"] == spec["egress"][0]["to"] == api_server
    assert selected(spec["ingress"][1]["from"]) == ["reconciler"]
    assert selected(spec["egress"][1]["to"]) == ["webhook"]


def test_self_managed_certificates_take_their_secret_and_lifetimes():
    rendered = render({"certs": {"secretName": "keys", "lifetime": "20s", "caLifetime": "45s"}})

    options = [rendered.option("webhook", it) for it in ("--cert-secret", "--cert-lifetime", "--ca-lifetime")]
    assert options == ["keys", "20s", "45s"]
    assert rendered.option("cleanup", "--cert-secret") == "keys"


def test_cert_manager_issues_the_mounted_secret_and_injects_its_ca():
    issuer = {"kind": "ClusterIssuer", "name": "internal"}

    rendered = render({"certs": {"mode": "certManager", "issuerRef": issuer, "lifetime": "48h"}})

    spec = rendered.one("Certificate")["spec"]
    assert (spec["issuerRef"], spec["duration"], spec["dnsNames"]) == (
        issuer,
        "48h",
        ["podspread.podspread.svc"],
    )
    assert {"name": "tls", "secret": {"secretName": spec["secretName"]}} in rendered.pods["webhook"]["spec"][
        "volumes"
    ]
    annotations = rendered.one("MutatingWebhookConfiguration")["metadata"]["annotations"]
    assert annotations["cert-manager.io/inject-ca-from"] == "podspread/podspread"


def test_an_existing_secret_is_mounted_and_no_account_may_touch_it():
    rendered = render({"certs": {"mode": "existingSecret", "secretName": "mine"}})

    assert {"name": "tls", "secret": {"secretName": "mine"}} in rendered.pods["webhook"]["spec"]["volumes"]
    assert not any("secrets" in rule["resources"] for role in rendered.all("Role") for rule in role["rules"])
    assert "--keep-secret" in rendered.container("cleanup")["args"]


@pytest.mark.parametrize("helm", ["3", "4"])
def test_null_removes_a_default(helm):
    values = {
        "policies": {"dns": None, "default": {"spread": {"host": None}}},
        "daemons": {"ownerKinds": None},
    }

    rendered = render(values, helm=helm)

    config = yaml.safe_load(rendered.config)
    assert config["policies"] == {"default": {"spread": {"zone": {"topologyKey": ZONE, "extraSkew": "10%"}}}}
    assert list(rendered.entries) == ["label", "default.namespace", "probe"]


MISTAKES = [
    ("mode", "enfroce"),
    ("polices", {}),
    ("policies.default.spread.zone.maxSkew", 0),
    ("policies.default.spread.zone.extraSkew", "10 percent"),
    ("policies.default.spread.zone.strenght", "required"),
    ("policies.default.spread.rack", {"maxSkew": 1}),
    ("policies.default.spread.rack", {"topologyKey": HOSTNAME}),
    ("policies.default.spread.zone", {"method": "antiAffinity", "strength": "required"}),
    ("policies.default.spread.host.domains", ["a1"]),
    ("policies.default.rebalance.method", "surgeonly"),
    ("policies.default.rebalance", {"method": "evict", "requestRoom": True}),
    ("policies.default.rebalance", {"method": "evict", "evacuate": True}),
    ("policies.default.rebalance.protect.hostpath", False),
    ("policies.default.rebalance.windows", [{"schedule": "nightly", "duration": "8h"}]),
    ("policies.default.spot.minOnDemand", "101%"),
    ("policies.default.spot.minOnDemand", -1),
    ("policies.default.spot.moveBack", "always"),
    ("policies.dns.match", [{"podSelector": {}}]),
    ("daemons.match", [{"namespace": "a", "podSelector": {"matchLabels": {"app": None}}}]),
    ("networkPolicy.metricsFrom", [{"namespaceSelector": {"matchLabels": {"team": None}}}]),
    ("daemons.ownerKinds", ["apps.kruise.io/DaemonSet"]),
    ("reconciler.settle", 60),
    ("webhook.timeoutSeconds", 31),
    ("webhook.metricsPort", 10250),
    ("webhook.hostNetwork", True),
    ("certs.mode", "letsencrypt"),
    ("certs.caLifetime", "1h"),
    ("certs.issuerRef", {"name": "internal"}),
    ("ownerReferenceRights", "yes"),
    ("image.digest", "latest"),
    ("fullnameOverride", "1st"),
    ("prometheusRule", {"enabled": True, "disabled": ["NoSuchAlert"]}),
]


@pytest.mark.parametrize(("path", "value"), MISTAKES, ids=[path for path, _ in MISTAKES])
def test_a_mistake_is_refused_with_its_path(path, value):
    with pytest.raises(HelmError, match=".+".join(map(re.escape, path.split(".")))):
        render(nested(path, value))


@pytest.mark.parametrize("name", ["none", "Web_Tier"])
def test_a_policy_needs_a_name_that_a_label_can_choose(name):
    with pytest.raises(HelmError, match=name):
        render({"policies": {name: {}}})


def test_an_existing_secret_needs_its_name():
    with pytest.raises(HelmError, match=r"certs\.secretName"):
        render({"certs": {"mode": "existingSecret"}})


def test_the_charts_defaults_are_the_programs():
    assert load_config(render().config) == load_config()


def test_helm_and_the_program_read_a_values_file_alike():
    entry = {"method": "antiAffinity", "strength": "required", "extraSkew": 1, "inject": "never"}
    rebalance = {
        "protect": {"emptyDir": True, "devices": False},
        "ownerKinds": ["CloneSet.apps.kruise.io"],
        "settle": "90s",
        "moveTimeout": "1h30m",
        "windows": [{"schedule": "0 22 * * MON-FRI", "duration": "8h", "timeZone": "Europe/Berlin"}],
        "manageDeletionCost": True,
        "method": "surgeOnly",
        "requestRoom": True,
        "roomTimeout": "20m",
        "evacuate": True,
    }
    match = [{"namespace": "db", "podSelector": {"matchLabels": {"tier": "data"}}}]
    values = {
        "mode": "mutate",
        "policies": {
            "dns": None,
            "default": {
                "spread": {"zone": {"maxSkew": 2, "minDomains": 3, "extraSkew": None}, "host": entry},
                "spot": {"minOnDemand": "30%", "moveBack": True},
            },
            "data": {"mode": "observe", "match": match, "siblingLabels": ["cluster"], "rebalance": rebalance},
        },
        "antiAffinityNodeLimit": 1_000_000,
        "daemons": {"ownerKinds": [], "match": match},
        "reconciler": {"settle": "5s", "outageHold": None, "maxMovesPerHour": 6, "replicas": 2},
        "webhook": {"replicas": 3},
    }

    assert load_config(render(values).config) == load_values(yaml.safe_dump(values)) != load_config()


def test_the_program_takes_the_whole_values_file():
    assert load_values((CHART / "values.yaml").read_text()) == load_config()
