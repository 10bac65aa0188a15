"""Clusters to draw, and a way to run a command on them in this process."""

import json
import re
import tempfile

from click.testing import CliRunner

from podspread.webhook.cli import main
from tests import builders as make
from tests.policies.scenes import Scene
from tests.sandbox import objects
from tests.sandbox.objects import ZONE

HOSTILE = "[red]<script>x\"'&\x1b[2J\x9b\u202e\n\r"
SPELLED_OUT = r"""[red]<script>x"'&\x1b[2J\x9b\u202e\n\r"""

# A zone's letter and a node's number, for each replica. Zone c joined last, and is empty.
_DEPLOYMENTS = {
    "kube-system": {"coredns": "b1 b1", "metrics-server": "b2", "cluster-autoscaler": "a1"},
    "external-secrets": {"external-secrets": "b1 b1", "external-secrets-webhook": "b1 b1 b1"},
    "flux-system": {f"{it}-controller": "b3" for it in ("source", "helm", "kustomize", "notification")},
    "gateway": {"envoy-gateway": "b2 b3", "envoy-public": "a1 a2 b2 b3 b4 b5", "oauth2-proxy": "a1 b4"},
    "observability": {
        "grafana": "b4",
        "opentelemetry-collector": "a2 a3 b2 b4",
        "blackbox-exporter": "a3 b5",
    },
    "shop": {
        "storefront": "a1 a1 a2 a3 b2 b2 b3 b3 b4 b4 b5 b5",
        "invoices": "b1 b1",
        **dict.fromkeys(("catalogue", "basket", "pricing", "inventory"), "a1 a2 b2 b3 b4 b5"),
        **dict.fromkeys(("accounts", "reviews", "delivery-estimates", "promotions"), "a3 b2 b5"),
        **dict.fromkeys(("mailer", "returns", "loyalty", "image-resizer", "sitemap"), "a2 b3"),
    },
}
_WITH_DISKS = {"postgres": "a1 b2 b3", "opensearch-data": "b2 b3 b4", "rabbitmq": "a2 b4 b5"}


def host(short: str) -> str:
    return f"ip-172-31-{'abc'.index(short[0]) * 16}-10{short[1]}.eu-west-1.compute.internal"


def realistic() -> Scene:
    """34 workloads on 13 nodes, with names as long as a cloud provider's and a chart's."""
    scene = Scene()
    for short in "a1 a2 a3 b1 b2 b3 b4 b5 c1 c2 c3 c4".split():  # noqa: SIM905
        scene.node(host(short), zone=f"eu-west-1{short[0]}")
    scene.node(host("b6"), zone="eu-west-1b", labels={"pool": "gpu"}, taints=[objects.taint("gpu")])
    for namespace, deployments in _DEPLOYMENTS.items():
        if namespace != "shop":
            scene.add(objects.namespace(namespace, policy="default"))
        for name, nodes in deployments.items():
            labels = {"k8s-app": "kube-dns"} if name == "coredns" else {}
            scene.deployment(name, _placed(nodes), namespace, labels=labels)
    on_gpu = {"nodeSelector": {"pool": "gpu"}, "tolerations": [{"key": "gpu", "operator": "Exists"}]}
    scene.deployment("recommender", _placed("b6 b6"), **on_gpu)
    for name, nodes in _WITH_DISKS.items():
        scene.stateful_set(name, _placed(nodes))
        for pod in scene.pods(name):
            claim, zone = pod["metadata"]["name"], scene.find("Node", pod["spec"]["nodeName"])
            pod["spec"]["volumes"] = make.mounts(claim)
            scene.objects += make.disk(claim, "shop", nodes=make.in_zones(zone["metadata"]["labels"][ZONE]))
    scene.budget("invoices", "invoices", allowed=0)["spec"]["maxUnavailable"] = 0
    scene.budget("storefront", "storefront", allowed=2)["spec"]["maxUnavailable"] = 2
    return scene


def mostly_spot() -> Scene:
    """`realistic`, with 9 of its 13 nodes spot."""
    scene = realistic()
    for short in "a1 a2 b2 b3 b4 b5 c1 c2 c3".split():  # noqa: SIM905
        scene.find("Node", host(short))["metadata"]["labels"]["karpenter.sh/capacity-type"] = "spot"
    return scene


def six_zones() -> Scene:
    """Their names have too little in common to be shortened."""
    zones = [f"{region}-{letter}" for region in ("australia-southeast1", "europe-west4") for letter in "abc"]
    scene = Scene()
    for zone in zones:
        scene.node(f"node-{zone}", zone=zone)
    scene.deployment("everywhere", {f"node-{zone}": 1 for zone in zones})
    scene.deployment("x" * 200, {f"node-{zones[-1]}": 2}, nodeSelector={ZONE: zones[-1]})
    return scene


def hostile() -> Scene:
    """Every name that a command prints has markup and control characters in it."""
    scene = Scene()
    scene.add(objects.namespace(HOSTILE, policy="default"))
    for letter in "ab":
        scene.node(f"{letter}{HOSTILE}", zone=f"{letter}{HOSTILE}", cpu="2")
    scene.deployment(HOSTILE, {f"a{HOSTILE}": 2}, HOSTILE, cpu="1")
    scene.deployment(f"pinned{HOSTILE}", {f"b{HOSTILE}": 2}, HOSTILE, nodeSelector={ZONE: f"b{HOSTILE}"})
    scene.pod(f"bare{HOSTILE}", f"b{HOSTILE}", HOSTILE, cpu="0")
    return scene


def printed(command: str, scene: Scene, *arguments: str, columns=80, exits=0) -> str:
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump(scene.objects, file)
        file.flush()
        words = [command, "--cluster", file.name, *arguments]
        done = CliRunner().invoke(main, words, env={"COLUMNS": str(columns)}, catch_exceptions=False)
    assert done.exit_code == exits, done.output
    return done.output if exits else done.stdout


def flowing(table: str) -> str:
    """With single spaces for line breaks and padding."""
    return " ".join(table.split())


def listed(table: str) -> dict[str, list[str]]:
    """The workloads under each heading of a table."""
    groups: dict[str, list[str]] = {}
    for line in table.partition("\n Workload ")[2].partition("\n\n")[0].splitlines()[1:]:
        if not line.startswith(" "):
            names = groups[re.sub(": (spread|run|set) .*", "", line)] = []
        elif line.startswith(" Until rescheduled:") or "→" not in line:
            names += re.findall(r"\b[a-z][\w-]*/([\w.-]+)", line)
        elif named := re.match(r" [\w-]+/(\S+)", line):
            names.append(named[1])
    return groups


def _placed(nodes: str) -> dict[str, int]:
    return {host(short): nodes.split().count(short) for short in nodes.split()}
