"""Every file in examples/, and every YAML block in the manual, is run or validated."""

import json
import re
import runpy
import shlex
import textwrap
import tomllib

import jsonschema
import pytest
import yaml

from podspread import policies
from podspread.policies.config.load import load_values
from podspread.policies.config.values import merged
from tests.charts.installed_config import CHART, installed_config
from tests.manual.pages import PAGES, name_of
from tests.sandbox import objects
from tests.webhook.cli.running import EXAMPLE, ROOT, by_name, planned, podspread, reasons

EXAMPLES = sorted(path for path in ROOT.glob("examples/**/*") if path.is_file() and path.suffix != ".pyc")
SCHEMA = json.loads((CHART / "values.schema.json").read_text())
VALUES = yaml.safe_load((CHART / "values.yaml").read_text())


def blocks(language):
    for page in PAGES:
        found = re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text(), re.MULTILINE | re.DOTALL)
        for number, block in enumerate(found, start=1):
            yield pytest.param(textwrap.dedent(block), id=f"{name_of(page)} {number}")


def example(name):
    return load_values((ROOT / "examples" / name).read_text())


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: str(path.relative_to(ROOT)))
def test_an_example_works(path):
    text = path.read_text()
    if path.suffix == ".py":
        assert runpy.run_path(path)["__doc__"]
    elif path.suffix == ".toml":
        for target in tomllib.loads(text)["project"]["entry-points"]["podspread.filters"].values():
            module, name = target.split(":")
            assert issubclass(runpy.run_path(path.with_name(f"{module}.py"))[name], policies.Filter)
    elif "apiVersion: " not in text:
        assert policies.load_config(installed_config(text)) == load_values(text) != policies.load_config()
    elif "kind: Node" in text:
        assert planned("--cluster", path)["workloads"]
    else:
        assert "podspread.dev/applied" in podspread("mutate", path).stdout
    for command in re.findall(r"^# +podspread ((?:plan|drill|mutate) .*examples/.*)", text, re.MULTILINE):
        assert podspread(*shlex.split(command)).stdout


@pytest.mark.parametrize("block", list(blocks("ya?ml")))
def test_a_yaml_block_of_the_manual_is_valid(block):
    for document in yaml.safe_load_all(block):
        assert isinstance(document, dict)
        # All are values, but Kubernetes objects, parts of them, Argo CD's settings and CI workflows.
        if document.keys().isdisjoint(
            {"apiVersion", "kind", "metadata", "spec", "ignoreDifferences", "jobs"}
        ):
            jsonschema.validate(merged(VALUES, document), SCHEMA)
            load_values(json.dumps(document))


def pasted_outputs():
    for block in blocks("console"):
        command, _, output = block.values[0].partition("\n")
        if re.match(r"\$ podspread .*examples/", command) and output and "$ " not in output:
            yield pytest.param(shlex.split(command)[2:], output, id=block.id)


@pytest.mark.parametrize(("arguments", "output"), list(pasted_outputs()))
def test_the_manual_shows_what_is_printed(arguments, output):
    """Three dots stand for whatever is left out."""
    pattern = ".*".join(map(re.escape, re.split(r"\.\.\.\n?", output)))
    assert re.fullmatch(pattern, podspread(*arguments, exits=int("would hang" in output)).stdout, re.DOTALL)


def test_the_example_cluster_shows_moves_and_blocks():
    plan = by_name(planned("--cluster", EXAMPLE))
    assert {name: (len(each["moves"]), reasons(each)) for name, each in plan.items()} == {
        "coredns": (1, set()),
        "web": (2, set()),
        "search": (0, {"NoRoom"}),
        "checkout": (0, {"DisruptionBudget"}),
        "cart": (0, set()),
    }


@pytest.mark.parametrize(
    ("at", "waits"), [("2030-01-07T12:00Z", {"OutsideWindow"}), ("2030-01-07T23:00+01:00", set())]
)
def test_the_windows_example_holds_workloads_by_day_but_not_dns(at, waits):
    plan = by_name(planned("--cluster", EXAMPLE, "--values", "examples/windows.yaml", "--at", at))
    assert (reasons(plan["web"]), reasons(plan["coredns"])) == (waits, set())


def test_the_sibling_labels_example_spreads_across_node_pools():
    shared = {"strimzi.io/cluster": "events", "strimzi.io/component-type": "kafka"}
    pod = objects.pod("events-a-0", labels=shared | {"strimzi.io/pool-name": "a"})
    patch = policies.mutate(pod, example("sibling-labels.yaml"), policy="kafka").patch
    assert json.dumps(patch).count(json.dumps({"matchLabels": shared})) == 2


def test_the_daemons_example_marks_its_pods_and_keeps_the_default_kinds():
    config = example("daemons.yaml")
    assert config.daemons.owner_kinds > policies.load_config().daemons.owner_kinds
    assert "daemonset-pod" in str(policies.mutate(objects.pod("node-probe", "monitoring"), config).patch)
    assert "daemonset-pod" not in str(policies.mutate(objects.pod("node-probe", "shop"), config).patch)
