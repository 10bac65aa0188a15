import json

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from podspread.policies import InputError, load_config
from podspread.policies.config.load import load_values
from podspread.policies.config.pods_or_share import parse_extra_skew
from podspread.policies.config.schema import ExtraSkew, Mode, Protect, SpreadRule
from podspread.policies.model.spec import SpreadMethod
from tests.fuzzing import result_or_refusal, seeded

ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"


def policy(text):
    return f"policies: {{p: {{{text}}}}}"


def entry(text):
    return policy(f"spread: {{e: {{{text}}}}}")


def expression(text):
    return policy(f"match: [{{namespace: a, podSelector: {{matchExpressions: [{{{text}}}]}}}}]")


def window(text):
    return policy(f"rebalance: {{windows: [{{{text}}}]}}")


def test_the_defaults_spread_opted_in_workloads_and_cluster_dns():
    config = load_config()
    assert set(config.policies["default"].spread) == {
        SpreadRule(topology_key=ZONE, extra_skew=ExtraSkew(percent=10)),
        SpreadRule(topology_key=HOST, extra_skew=ExtraSkew(percent=25)),
    }
    dns = config.policies["dns"]
    assert dns.match[0].matches("kube-system", {"k8s-app": "kube-dns"})
    assert not dns.match[0].matches("shop", {"k8s-app": "kube-dns"})
    assert dns.rebalance.protect == Protect(critical=False, host_path=False, empty_dir=False)
    assert (dns.rebalance.settle, dns.rebalance.move_timeout, config.reconciler.outage_hold) == (60, 300, 900)


def test_a_whole_configuration_has_only_the_policies_and_daemons_that_it_names():
    config = load_config("version: 1\n" + entry("topologyKey: rack"))
    assert list(config.policies) == ["p"]
    assert not config.daemons.owner_kinds
    assert config.reconciler == load_config().reconciler


def test_values_are_merged_over_the_defaults_and_null_removes_one():
    config = load_values("""
        policies:
          dns: null
          default: {spread: {host: null, zone: {maxSkew: 2}}}
        daemons: {ownerKinds: [Agent.example.com]}
        reconciler: {settle: 5s, replicas: 2}
        image: {tag: v1}
    """)
    assert list(config.policies) == ["default"]
    assert config.policies["default"].spread == (
        SpreadRule(topology_key=ZONE, max_skew=2, extra_skew=ExtraSkew(percent=10)),
    )
    assert config.policies["default"].rebalance.settle == 5
    assert config.daemons.owner_kinds == {"Agent.example.com"}
    assert load_values("") == load_values("# nothing\n---\n") == load_config()


def test_json_is_a_configuration_too():
    text = json.dumps(
        {"policies": {"p": {"spread": {"e": {"topologyKey": HOST, "method": "antiAffinity"}}}}}, indent="\t"
    )
    assert load_config(text).policies["p"].spread[0].method is SpreadMethod.ANTI_AFFINITY


@pytest.mark.parametrize(
    ("top", "own", "mode"),
    [
        ("enforce", "null", "enforce"),
        ("enforce", "mutate", "mutate"),
        ("observe", "enforce", "observe"),
        ("mutate", "null", "mutate"),
    ],
)
def test_a_policy_does_no_more_than_the_top_mode_allows(top, own, mode):
    assert load_config(f"mode: {top}\n" + policy(f"mode: {own}")).policies["p"].mode is Mode(mode)


def test_policies_come_in_order_of_name():
    assert list(load_values("policies: {z: {}, a: {}}").policies) == ["a", "default", "dns", "z"]


@pytest.mark.parametrize(("text", "of_25"), [("2", 2), ("0", 0), ("10%", 2), ("100%", 25), (" 3 ", 3)])
def test_extra_skew_is_pods_or_a_share_rounded_down(text, of_25):
    assert parse_extra_skew(text).of(25) == of_25


@pytest.mark.parametrize(
    ("text", "start", "advice"),
    [
        ("polices: {}", "polices: unknown key", "did you mean policies?"),
        ("reconciler: {setle: 1s}", "reconciler.setle: unknown key", "did you mean settle?"),
        ("daemons: {zzz: 1}", "daemons.zzz: unknown key", "the keys here are ownerKinds, match"),
        ("mode: Enforce", "mode: expected observe, mutate or enforce", "did you mean enforce?"),
        ("mode: off", "mode: expected", "found false"),
        ("policies: []", "policies: expected a mapping", "found a list"),
        ("policies: {none: {}}", "policies.none:", "reserved for opting out"),
        ("policies: {My_Policy: {}}", "policies.My_Policy:", "DNS label"),
        ("reconciler: {settle: 30}", "reconciler.settle:", "with its unit"),
        ("reconciler: {moveTimeout: 0s}", "reconciler.moveTimeout:", "above zero"),
        ("reconciler: {enabled: 'false'}", "reconciler.enabled:", "true or false"),
        ("reconciler: {maxMovesPerHour: 0}", "reconciler.maxMovesPerHour:", "from 1"),
        ("daemons: {ownerKinds: [apps/v1/DaemonSet]}", "daemons.ownerKinds[0]:", "Kind.group"),
        (entry("topologykey: a"), "policies.p.spread.e.topologykey: unknown", "did you mean topologyKey?"),
        (entry("maxSkew: 1"), "policies.p.spread.e.topologyKey: missing", "label key"),
        (entry('topologyKey: "a\\n"'), "policies.p.spread.e.topologyKey:", "label key"),
        (policy("name: q"), "policies.p.name: unknown key", "the keys here are mode, match"),
        (policy("sprad: null"), "policies.p.sprad: unknown key", "did you mean spread?"),
        (policy("match: [null]"), "policies.p.match[0]: missing", "a mapping"),
        ('{"mode": "\\ud800"}', "mode: expected observe", "ud800"),
        ("antiAffinityNodeLimit: '5'", "antiAffinityNodeLimit:", "remove the quotes"),
        (entry("topologyKey: a/b/c"), "policies.p.spread.e.topologyKey:", "label key"),
        (entry(f"topologyKey: {'a' * 254}/b"), "policies.p.spread.e.topologyKey:", "label key"),
        (entry("topologyKey: a, maxSkew: 0"), "policies.p.spread.e.maxSkew:", "from 1"),
        (entry("topologyKey: a, maxSkew: true"), "policies.p.spread.e.maxSkew:", "whole number"),
        (entry("topologyKey: a, minDomains: 2147483648"), "policies.p.spread.e.minDomains:", "to 2147483647"),
        (entry("topologyKey: a, extraSkew: 101%"), "policies.p.spread.e.extraSkew:", "such as 10%"),
        (entry("topologyKey: a, method: antiAffinity, strength: required"), "policies.p.spread.e:", HOST),
        (
            policy("spread: {a: {topologyKey: k}, b: {topologyKey: k}}"),
            "policies.p.spread.b.",
            "spread.a has k",
        ),
        (policy("rebalance: {protect: {hostpath: no}}"), "policies.p.rebalance.protect.", "mean hostPath?"),
        (policy("siblingLabels: app"), "policies.p.siblingLabels:", "expected a list"),
        (policy("match: [{podSelector: {}}]"), "policies.p.match[0].namespace: missing", "DNS label"),
        (policy("match: [{namespace: a, podSelector: {app: b}}]"), "policies.p.match[0].", "matchLabels"),
        (
            policy("match: [{namespace: a, podSelector: {matchLabels: {b: true}}}]"),
            "policies.p.",
            "in quotes",
        ),
        (expression("key: a, operator: In"), "policies.p.match[0].podSelector.", "at least one value"),
        (expression("key: a, operator: Exists, values: [b]"), "policies.p.match[0].", "takes no values"),
        (expression("key: a, operator: Gt, values: ['1']"), "policies.p.match[0].", "or DoesNotExist"),
        (window("schedule: '0 25 * * *', duration: 1h"), "policies.p.rebalance.windows[0].schedule:", "hour"),
        (window("schedule: '0 0 0 * * *', duration: 1h"), "policies.p.rebalance.windows[0].", "five fields"),
        (window("schedule: '0 0 30 2 *', duration: 1h"), "policies.p.rebalance.windows[0].schedule:", "day"),
        (window("schedule: '0 0 * * *'"), "policies.p.rebalance.windows[0].duration: missing", "90s"),
        (window("schedule: '0 0 * * *', duration: 1h, timeZone: Mars"), "policies.p.", "Europe/Berlin"),
        (window("schedule: '0 0 * * *', duration: 1h, timeZone: Europe"), "policies.p.", "Europe/Berlin"),
        ("mode: observe\nmode: enforce", "line 2: duplicate key 'mode'", "remove one"),
        ("mode: observe\n---\nmode: enforce", "it holds 2 documents", "is one"),
        ("just words", "expected a mapping", "just words"),
    ],
)
@pytest.mark.parametrize("load", [load_config, load_values])
def test_a_mistake_is_named_by_its_path_with_what_to_do(load, text, start, advice):
    with pytest.raises(InputError) as refusal:
        load(text)
    assert str(refusal.value).startswith(start)
    assert advice in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ("version: 2", "reads version 1"),
        ("image: {tag: a}", "--values"),
        ("#" * 2**21, "limit of 1 MB"),
    ],
    ids=["empty", "newer", "values", "huge"],
)
def test_what_is_no_whole_configuration_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        load_config(text)


@seeded
@given(st.text("0123456789*/,-#L ?MONJAW", max_size=4).filter(str.strip), st.integers(0, 4))
def test_a_schedule_that_is_accepted_opens(field, position):
    schedule = " ".join(field if each == position else "*" for each in range(5))
    config = result_or_refusal(load_config, window(f"schedule: '{schedule}', duration: 1h"))
    assert not config or 2e9 <= config.policies["p"].rebalance.windows[0].next_open(2e9) < 3e9


@seeded
@given(
    st.lists(
        st.sampled_from([*"{}[]:,&*!|>'\"#?-%\n\t\0 ", "  ", "<<", "mode", "policies", "a", "1", "---"])
    ).map("".join)
    | st.text()
)
@example("mode: observe")
@example("mode: a")
def test_any_text_is_one_error_or_has_the_mode_and_policies_that_pyyaml_reads_in_it(text):
    if config := result_or_refusal(load_values, text):
        written = next(filter(None, yaml.load_all(text, yaml.CSafeLoader)), {})
        assert config.mode == (written.get("mode") or "enforce")
        assert bool(config.policies) == (written.get("policies", {}) is not None)
