"""Which policies' `match` selects a pod."""

import json
import random

import pytest

from podspread.policies import load_config
from podspread.policies.model.selectors import Selector


def configured(matches: dict):
    return load_config(json.dumps({"policies": {name: {"match": it} for name, it in matches.items()}}))


@pytest.mark.parametrize("seed", range(5))
def test_the_policies_are_those_that_a_scan_in_order_of_name_finds(seed):
    pick = random.Random(seed)

    def match():
        operator = pick.choice(["In", "NotIn", "Exists", "DoesNotExist"])
        values = pick.sample("123", 2) if operator.endswith("In") else []
        expressions = [{"key": pick.choice("xy"), "operator": operator, "values": values}]
        return {"namespace": pick.choice("ab"), "podSelector": {"matchExpressions": expressions}}

    config = configured({f"p{pick.randrange(99)}": [match(), match()] for _ in range(8)})
    for _ in range(50):
        pod = pick.choice("abc"), {key: pick.choice("123") for key in pick.sample("xyz", 2)}
        scan = [
            it for it in sorted(config.policies) if any(m.matches(*pod) for m in config.policies[it].match)
        ]
        assert list(dict.fromkeys(config.matching(*pod))) == scan


def test_the_policies_of_other_apps_are_not_tried(monkeypatch):
    apps = [f"app-{number}" for number in range(20)]
    config = configured(
        {it: [{"namespace": "a", "podSelector": {"matchLabels": {"app": it}}}] for it in apps}
    )
    tried = []
    monkeypatch.setattr(Selector, "matches", lambda selector, _: not tried.append(selector))
    assert (config.matching("a", {"app": "app-7"}), len(tried)) == (["app-7"], 1)
