"""The workflow in the guide on gating a pull request, with its shell steps run as they are written."""

import json
import os
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import yaml

from tests.builders import affinity, term
from tests.manual.pages import ROOT
from tests.sandbox import objects
from tests.sandbox.tools import FRUGAL_GO, tool
from tests.sandbox.waiting import wait_for
from tests.webhook.cli.running import PODSPREAD, podspread

GUIDE = (ROOT / "docs/guides/gate-a-pull-request.md").read_text()
[WORKFLOW] = re.findall(r"^```yaml\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL)


def web(image: str, *, mode="slow") -> dict:
    """With one replica in each of three zones, it has no place for a fourth."""
    made = objects.deployment("web", "shop", replicas=3, affinity=affinity(apart=[term("web", objects.ZONE)]))
    cpus = {"resourceFieldRef": {"resource": "requests.cpu", "divisor": "1000m"}}  # It is stored as 1.
    made["spec"]["template"]["spec"]["containers"][0] |= {
        "image": image,
        "env": [{"name": "MODE", "value": mode}, {"name": "CPUS", "valueFrom": cpus}],
        "readinessProbe": {"httpGet": {"port": 80}, "initialDelaySeconds": 0},
    }
    return made


def run_workflow(cluster, folder: Path, manifest: dict) -> tuple[int, list[str]]:
    """On a checkout whose chart has the manifest. Gives the job's exit code, and its reports' failures."""
    (folder / "chart/templates").mkdir(parents=True)
    (folder / "chart/Chart.yaml").write_text("{apiVersion: v2, name: shop, version: 1.0.0}")
    (folder / "chart/templates/web.yaml").write_text(yaml.safe_dump(manifest))
    path = os.pathsep.join([str(PODSPREAD.parent), str(Path(tool("helm")).parent), os.defpath])
    runner = FRUGAL_GO | {"PATH": path, "HOME": str(folder), "RUNNER_TEMP": str(folder)}
    secrets = {"${{ secrets.READER_KUBECONFIG }}": Path(cluster.kubeconfig).read_text()}
    [job] = yaml.safe_load(WORKFLOW)["jobs"].values()
    install, *steps, checks = (step for step in job["steps"] if "run" in step)
    assert install["run"].startswith("pip install")  # tests/e2e/test_packaging.py covers that.

    def run(step: dict) -> int:
        environment = runner | {name: secrets[value] for name, value in step.get("env", {}).items()}
        return subprocess.run(["bash", "-e", "-c", step["run"]], cwd=folder, env=environment).returncode

    assert [run(step) for step in steps] == [0] * len(steps)
    code = run(checks)
    reports = [ElementTree.parse(folder / name) for name in ("drill.xml", "preflight.xml")]
    return code, [each.attrib["message"] for report in reports for each in report.iter("failure")]


def test_the_workflow_is_valid(tmp_path):
    (file := tmp_path / "workflow.yaml").write_text(WORKFLOW)

    done = subprocess.run(
        [tool("actionlint"), "-shellcheck", tool("shellcheck"), file], capture_output=True, text=True
    )

    assert done.returncode == 0, done.stdout + done.stderr


def test_it_passes_what_runs_and_fails_a_new_image_whose_rollout_really_hangs(cluster, tmp_path):
    cluster.add_nodes("a1", "b1", "c1")
    cluster.add_namespace("shop")
    running = cluster.wait_until_whole(cluster.create(web("web:1")))
    live = ("drill", "--kubeconfig", cluster.kubeconfig, "--apply", "-", "--fail-on", "down")

    assert run_workflow(cluster, tmp_path / "same", web("web:1")) == (0, [])
    code, failures = run_workflow(cluster, tmp_path / "new", web("web:2"))
    assert (code, ["Its rollout hangs" in each for each in failures]) == (1, [True, True])
    assert "web:1" not in (tmp_path / "new/cluster.json").read_text()
    podspread(*live, stdin=json.dumps(web("web:1")), exits=0)
    podspread(*live, stdin=json.dumps(web("web:1", mode="fast")), exits=1)
    plain_dump = json.loads(podspread("dump", "--kubeconfig", cluster.kubeconfig).stdout)
    assert plain_dump["podspread"]["image_digests"] == []

    cluster.patch(running, {"spec": web("web:2")["spec"]})
    wait_for(lambda: any(map(objects.is_unschedulable, cluster.pods(running))))
