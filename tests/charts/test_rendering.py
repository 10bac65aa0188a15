"""What holds for the chart whatever its values."""

import json
import shutil
import tomllib

import pytest
import yaml

from tests.charts.rendering import EVERYTHING, render, template
from tests.sandbox.release import CHART, ROOT

CERTIFICATES = [
    {"mode": "selfManaged"},
    {"mode": "certManager"},
    {"mode": "existingSecret", "secretName": "mine"},
]


@pytest.mark.parametrize("certs", CERTIFICATES, ids=lambda it: it["mode"])
def test_rendering_twice_gives_the_same_bytes_and_no_certificate(certs):
    values = EVERYTHING | {"certs": certs}

    rendered = render(values)

    assert rendered.text == template(json.dumps(values))
    assert rendered.all("Secret") == []
    assert not any("caBundle" in entry["clientConfig"] for entry in rendered.entries.values())


def test_helm_3_and_4_render_the_same_objects():
    assert render(EVERYTHING, helm="3").objects == render(EVERYTHING).objects


def test_the_chart_and_the_package_have_one_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]

    assert (chart["version"], chart["appVersion"]) == (version, version)


@pytest.mark.parametrize(
    ("component", "command"), [("webhook", "serve"), ("reconciler", "reconcile"), ("cleanup", "cleanup")]
)
def test_each_pod_runs_one_command_without_privileges_or_cluster_dns(component, command):
    pod, container = render().pods[component]["spec"], render().container(component)

    assert [*container["command"], container["args"][0]] == ["podspread", command]
    assert container["securityContext"] == {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "readOnlyRootFilesystem": True,
        "runAsNonRoot": True,
    }
    assert pod["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
    assert pod["serviceAccountName"] == f"podspread-{component}"
    assert pod["dnsPolicy"] == "Default"


@pytest.mark.parametrize("component", ["webhook", "reconciler"])
def test_a_long_running_pod_is_probed_on_its_metrics_port_and_spread(component):
    pod, container = render().pods[component], render().container(component)

    assert "metrics" in [port["name"] for port in container["ports"]]
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert container[probe]["httpGet"]["port"] == "metrics"
    [hosts] = pod["spec"]["topologySpreadConstraints"]
    [zones] = pod["spec"]["affinity"]["podAntiAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]
    for rule in (hosts, zones["podAffinityTerm"]):
        assert rule["labelSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()


def test_by_default_every_entry_fails_open_and_aks_leaves_them_alone():
    configuration = render().one("MutatingWebhookConfiguration")

    assert {(it["failurePolicy"], it["timeoutSeconds"]) for it in configuration["webhooks"]} == {
        ("Ignore", 3)
    }
    assert configuration["metadata"]["annotations"]["admissions.enforcer/disabled"] == "true"


def test_a_change_of_policy_rolls_the_pods_and_a_change_of_replicas_does_not():
    assert render({"reconciler": {"replicas": 3}}).pods == render().pods
    changed = render({"antiAffinityNodeLimit": 10}).pods
    assert all(changed[it] != render().pods[it] for it in ("webhook", "reconciler"))


def test_the_longest_release_name_gives_names_that_fit_a_label():
    rendered = render(EVERYTHING, name="a" * 53)

    short = [it for kind in ("Service", "Job", "Deployment") for it in rendered.all(kind)]
    assert max(len(it["metadata"]["name"]) for it in short) <= 63
    assert len({(it["kind"], it["metadata"]["name"]) for it in rendered.objects}) == len(rendered.objects)


def test_a_release_name_that_no_service_could_have_gives_one_that_it_can():
    assert render(name="1.east").one("Service")["metadata"]["name"] == "podspread-1-east-podspread"


class TestAsASubchart:
    @pytest.fixture(scope="class")
    @staticmethod
    def parent(tmp_path_factory):
        folder = tmp_path_factory.mktemp("platform")
        shutil.copytree(CHART, folder / "charts" / "podspread")
        dependency = {"name": "podspread", "version": "*", "alias": "spread", "condition": "spread.enabled"}
        chart = {"apiVersion": "v2", "name": "platform", "version": "1.0.0", "dependencies": [dependency]}
        (folder / "Chart.yaml").write_text(json.dumps(chart))
        return folder

    @pytest.mark.parametrize("helm", ["3", "4"])
    def test_it_takes_its_values_and_ignores_the_global_ones(self, parent, helm):
        own = {"enabled": True, "mode": "mutate", "policies": {"dns": None}}

        rendered = render(
            {"global": {"region": "north"}, "spread": own}, name="base", chart=parent, helm=helm
        )

        config = yaml.safe_load(rendered.config)
        assert (config["mode"], list(config["policies"])) == ("mutate", ["default"])
        assert not {"global", "enabled"} & config.keys()
        assert (
            rendered.option("webhook", "--name")
            == rendered.one("Service")["metadata"]["name"]
            == "base-spread"
        )

    def test_it_can_be_turned_off(self, parent):
        assert render({"spread": {"enabled": False}}, chart=parent).objects == []
