"""Kubernetes' own affinity between pods, and the independent terms that podspread adds to it."""

import pytest

from podspread.policies import CannotPredict, names
from podspread.policies.model.annotations.independent_terms import independent_terms, loosened
from podspread.policies.model.decoding.decode import from_dict
from podspread.policies.scheduler.filters.partners import IndependentAffinity, allowed_domains
from tests.builders import affinity, expression, term, terminating
from tests.policies.scheduler.asking import EVERYWHERE, fits, new, running, snapshot_of, why_not
from tests.sandbox.objects import HOSTNAME, ZONE, namespace, node

SALES = {"matchLabels": {"team": "sales"}}
SHOP = namespace("shop", labels={"team": "sales"})
DB, CACHE, BARE = running("db", "a1"), running("cache", "a2"), node("d1", zone=None)
OTHER_TENANTS = {
    "topologyKey": ZONE,
    "labelSelector": {"matchExpressions": [expression("tenant", "Exists")]},
    "mismatchLabelKeys": ["tenant"],
}


def near(*terms, **options):
    return new(affinity=affinity(near=terms), **options)


def apart(*terms, **options):
    return new(affinity=affinity(apart=terms), **options)


def independent(*terms):
    return near(*terms, annotations={names.AFFINITY_TERMS: "independent"})


def repelling(rule, namespace="default"):
    return running("db", "a1", namespace, affinity=affinity(apart=[rule]))


CASES = {
    "near a partner": (near(term("db")), [DB], "a1 a2"),
    "a terminating partner will do": (near(term("db")), [terminating(DB)], "a1 a2"),
    "a pending one will not": (near(term("db")), [running("db", "")], ""),
    "one pod must match every term": (near(term("db"), term("cache")), [DB, CACHE], ""),
    "the first of its group needs only the key": (near(term("web")), [BARE], EVERYWHERE),
    "the second follows it": (near(term("web")), [running("web", "b1")], "b1"),
    "one on a node without the key leads nobody": (
        near(term("web")),
        [BARE, running("web", "d1")],
        EVERYWHERE,
    ),
    "a term for another namespace makes no group": (near(term("web", namespaces=["shop"])), [], ""),
    "each term repels alone": (apart(term("db", HOSTNAME), term("cache", HOSTNAME)), [DB, CACHE], "b1 c1"),
    "a node without the key is never too near": (apart(term("db")), [DB, BARE], "b1 c1 d1"),
    "a terminating pod still repels": (apart(term("db")), [terminating(DB)], "b1 c1"),
    "an empty selector matches every pod": (apart(term("", labelSelector={})), [DB], "b1 c1"),
    "a missing one matches none": (apart(term("", labelSelector=None)), [DB], EVERYWHERE),
    "the own namespace is the default": (apart(term("db")), [running("db", "a1", "shop")], EVERYWHERE),
    "the list and the selector add up, without the own": (
        apart(term("db", namespaces=["lab"], namespaceSelector=SALES)),
        [SHOP, DB, running("db", "b1", "shop"), running("db", "c1", "lab")],
        "a1 a2",
    ),
    "mismatchLabelKeys narrows a key that the selector names": (
        apart(OTHER_TENANTS, labels={"tenant": "x"}),
        [running("db", "a1", labels={"tenant": "x"}), running("db", "b1", labels={"tenant": "y"})],
        "a1 a2 c1",
    ),
    "a resident's anti-affinity keeps the pod out": (new(), [repelling(term("web"))], "b1 c1"),
    "from its own namespace only": (new(), [repelling(term("web"), "lab")], EVERYWHERE),
    "or from those it selects": (
        new("web", "shop"),
        [SHOP, repelling(term("web", namespaceSelector=SALES))],
        "b1 c1",
    ),
    "a resident's affinity binds nobody": (
        new(),
        [running("db", "a1", affinity=affinity(near=[term("web")]))],
        EVERYWHERE,
    ),
    "independent: two pods in one zone": (independent(term("db"), term("cache")), [DB, CACHE], "a1 a2"),
    "independent: a zone and a host": (independent(term("db"), term("cache", HOSTNAME)), [DB, CACHE], "a2"),
    "independent: two namespaces": (
        independent(term("db"), term("cache", namespaces=["lab"])),
        [DB, running("cache", "a2", "lab")],
        "a1 a2",
    ),
    "independent: partners in different zones": (
        independent(term("db"), term("cache")),
        [DB, running("cache", "b1")],
        "",
    ),
    "independent: a terminating pod is no partner": (independent(term("db")), [terminating(DB)], ""),
    "independent: first of its group by one term": (
        independent(term("db"), term("web", HOSTNAME)),
        [DB],
        "a1 a2",
    ),
    "independent: second of its group": (
        independent(term("db"), term("web", HOSTNAME)),
        [DB, running("web", "a2")],
        "a2",
    ),
}


@pytest.mark.parametrize(("pod", "others", "expected"), CASES.values(), ids=CASES)
def test_required_terms_decide_where_a_pod_fits(pod, others, expected):
    assert fits(pod, *others) == expected


@pytest.mark.parametrize(
    ("pod", "other", "reason"),
    [
        (near(term("cache")), DB, "has no pod with app in (cache), which the pod's affinity requires"),
        (apart(term("db")), DB, "has a pod with app in (db), which the pod's anti-affinity forbids"),
        (new(), repelling(term("web")), "has a pod whose anti-affinity keeps away any pod with app in (web)"),
    ],
)
def test_a_refusal_names_the_term(pod, other, reason):
    assert why_not(pod, "a1 a2", other) == f"{reason} (by {ZONE})"


def test_a_refusal_names_the_independent_term_that_is_unmet():
    snapshot, pod = snapshot_of(DB), loosened(from_dict(independent(term("db"), term("cache"))))
    fit = snapshot.fit(pod, snapshot.nodes)

    assert snapshot.explain(pod, fit.refusal).startswith("has no pod with app in (cache)")


def test_a_namespace_selector_cannot_be_judged_from_a_file_without_namespaces():
    with pytest.raises(CannotPredict, match="no Namespace objects"):
        fits(apart(term("db", namespaceSelector=SALES)), DB, only=["Pod", "Node"])
    assert fits(apart(term("db", namespaceSelector={})), DB, only=["Pod", "Node"]) == "b1 c1"


def test_a_placed_pod_is_not_its_own_partner():
    snapshot = snapshot_of()
    pod = snapshot.place(loosened(from_dict(independent(term("web")))), "a1")
    (rule,) = independent_terms(pod)
    assert allowed_domains(snapshot, pod, rule) is None

    snapshot.place(from_dict(running("web", "b1")))

    assert allowed_domains(snapshot, pod, rule) == {"b"}


def test_the_dependents_are_the_placed_pods_with_independent_terms_that_may_match():
    snapshot = snapshot_of(running("db", "a1", affinity=affinity(near=[term("db")])))

    def dependents(app, namespace="default"):
        partner = from_dict(running(app, "a1", namespace))
        return [each for each, _ in snapshot.filter(IndependentAffinity).possible_dependents(partner)]

    with snapshot.fork():
        pod = snapshot.place(loosened(from_dict(independent(term("db")))), "a2")
        assert [dependents("db"), dependents("cache"), dependents("db", "lab")] == [[pod], [], []]

    assert dependents("db") == []
