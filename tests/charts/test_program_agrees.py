"""The chart and the program take the same values, and make the same configuration of them."""

import json

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from podspread.policies import InputError, load_config
from podspread.policies.config.load import load_values
from podspread.policies.config.schema import Config, ReconcilerSettings
from podspread.policies.config.validate import keys_of
from podspread.policies.config.values import CHART_KEYS, CHART_RECONCILER_KEYS, merged
from tests.charts import values_schema
from tests.charts.installed_config import CHART, installed_config
from tests.fuzzing import json_values, paths, replaced, result_or_refusal, seeded

SCHEMA = json.loads((CHART / "values.schema.json").read_text())
VALUES = yaml.safe_load((CHART / "values.yaml").read_text())
DEFAULTS = {key: VALUES[key] for key in keys_of(Config)}
DEFAULTS["reconciler"] = {key: VALUES["reconciler"][key] for key in keys_of(ReconcilerSettings)}
schema_accepts = jsonschema.Draft7Validator(SCHEMA).is_valid

SELECTOR = {"matchLabels": {"a": "b"}, "matchExpressions": [{"key": "a", "operator": "In", "values": ["b"]}]}
EVERY_KEY = merged(
    DEFAULTS,
    yaml.safe_load("""
    policies:
      dns: null
      default: null
      all:
        mode: mutate
        siblingLabels: [a]
        spread:
          e: {topologyKey: a, method: antiAffinity, strength: preferred, maxSkew: 2, extraSkew: 5%,
              minDomains: 2, inject: never}
        rebalance:
          protect: {critical: no, hostPath: no, hostPort: no, persistentVolume: no, devices: no,
                    statefulEmptyDir: no,
                    emptyDir: yes, withoutBudget: yes}
          ownerKinds: [A.b]
          settle: 1s
          moveTimeout: 1s
          windows: [{schedule: 0 0 * * *, duration: 1h, timeZone: UTC}]
          manageDeletionCost: true
    """),
)
EVERY_KEY["policies"]["all"]["match"] = [{"namespace": "a", "podSelector": SELECTOR}]
PROBES = [
    None,
    True,
    -1,
    0,
    2,
    1.5,
    2**31,
    "",
    "a",
    "A_b",
    "a/b/c",
    "0s",
    "90s",
    "101%",
    "required",
    [],
    {},
    ["a"],
]


def test_the_schema_is_what_make_schema_writes():
    assert values_schema.FILE.read_text(encoding="utf-8") == values_schema.generated()


def test_the_defaults_are_the_same():
    assert load_config(json.dumps(DEFAULTS)) == load_config()
    merged_over = yaml.safe_load((CHART.parents[1] / "policies/config/defaults.yaml").read_text())
    assert merged_over == {key: VALUES[key] for key in ("policies", "daemons")}


def test_the_program_knows_every_key_of_the_chart():
    assert set(SCHEMA["properties"]) == {*DEFAULTS, *CHART_KEYS}
    assert set(SCHEMA["properties"]["reconciler"]["properties"]) == {
        *DEFAULTS["reconciler"],
        *CHART_RECONCILER_KEYS,
    }


def test_the_schema_and_the_program_accept_the_same_values_at_every_key():
    disagreements = []
    for path in paths(EVERY_KEY):
        for probe in [*PROBES, {"unknown": 1}]:
            values = replaced(EVERY_KEY, path, probe)
            by_program = result_or_refusal(load_values, json.dumps(values)) is not None
            if by_program != accepted_at(path, values):
                disagreements.append((".".join(map(str, path)), probe, by_program))
    # A schema cannot know the time zones, and the chart needs its own keys under `reconciler`.
    assert [each for each in disagreements if not each[0].endswith(("timeZone", "reconciler"))] == []


@pytest.mark.parametrize(
    "selector", ["", "{matchLabels: }", "{matchLabels: {app: }}", "{matchExpressions: }"]
)
@pytest.mark.parametrize("owner", ["policies: {dns: %s}", "daemons: %s"])
def test_both_refuse_a_blank_that_would_widen_a_match(owner, selector):
    values = owner % f"{{match: [{{namespace: a, podSelector: {selector} }}]}}"
    assert not schema_accepts(merged(VALUES, yaml.safe_load(values)))
    with pytest.raises(InputError, match=r"match\[0\]\.podSelector.*: it is blank"):
        load_values(values)


def accepted_at(path, values):
    """Only the top key that changed is validated, which is ten times as fast."""
    part = {"definitions": SCHEMA["definitions"], "allOf": [SCHEMA["properties"][path[0]]]}
    return jsonschema.Draft7Validator(part).is_valid(merged(VALUES, values)[path[0]])


@pytest.mark.parametrize(
    "values",
    [
        {},
        EVERY_KEY,
        {"policies": None, "daemons": None, "antiAffinityNodeLimit": None, "mode": None},
        {
            "policies": {
                "dns": {"match": None},
                "default": {"spread": {"host": None, "zone": {"extraSkew": None}}},
            }
        },
        {
            "reconciler": {
                "settle": None,
                "schedulerNames": None,
                "enabled": False,
                "maxMovesPerHour": 2_000_000,
            }
        },
        {"daemons": {"ownerKinds": None}, "policies": {"on": {"spread": {"y": {"topologyKey": "1e3"}}}}},
    ],
    ids=["none", "every key", "all removed", "some removed", "reconciler", "odd names"],
)
def test_helm_installs_the_configuration_that_the_program_makes_of_the_values(values):
    assert load_config(installed_config(json.dumps(values))) == load_values(json.dumps(values))


@seeded
@given(st.sampled_from(list(paths(EVERY_KEY))), json_values)
def test_any_value_at_any_key_is_one_error_or_is_accepted_by_the_chart_too(path, junk):
    values = replaced(EVERY_KEY, path, junk)
    if result_or_refusal(load_values, json.dumps(values)) and path != ("reconciler",):
        assert schema_accepts(merged(VALUES, values))
