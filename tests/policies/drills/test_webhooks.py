"""A webhook that fails closed and loses its pods blocks others, until it comes back."""

import json

import pytest

from podspread.policies import kinds
from podspread.policies.errors import InputError
from podspread.policies.formats.redaction import redacted
from podspread.policies.simulation.webhooks import requests
from podspread.policies.simulation.webhooks.admission import Webhooks
from tests.policies.drills.drilling import drill, failure, figures, outcome, three_zones
from tests.policies.drills.gates import add_webhook, exempting, rule
from tests.policies.scenes import ready

BLOCKED, FREE, MAYBE = "2 1 1 WebhookDown", "2 1 2", "2 1 ~1 WebhookDown"


def gated(placed=None, **fields):
    scene = three_zones()
    scene.deployment("web", {"a1": 1, "c1": 1})
    add_webhook(scene, "gate", placed or {"c1": 1, "c2": 1}, **fields)
    return scene


def dead(**fields):
    """The webhook's pods find no other node, so it stays down whatever it matches."""
    scene = gated(**fields)
    scene.find("ReplicaSet", "gate-h1")["spec"]["template"]["spec"]["nodeName"] = "c1"
    return scene


def everyone(scene, *lose, **options):
    return {each["name"]: figures(each) for each in failure(scene, *lose, **options)["workloads"]}


def conditions(*expressions):
    return {"matchConditions": [{"name": f"c{at}", "expression": it} for at, it in enumerate(expressions)]}


@pytest.mark.parametrize("kind", ["Mutating", "Validating"])
@pytest.mark.parametrize("nodes_removed", [False, True])
def test_a_webhook_that_its_own_pods_must_pass_never_comes_back(kind, nodes_removed):
    scene = gated(kind=kind)
    assert everyone(scene, nodes_removed=nodes_removed) == {"gate": "2 0 0 WebhookDown", "web": BLOCKED}
    [finding] = failure(scene, nodes_removed=nodes_removed)["cluster"]
    assert (finding["reason"], finding["name"]) == ("WebhookDown", "gate.example.com")
    assert "blocks the pods of gate/gate, shop/web; it never comes back" in finding["message"]
    assert (
        f"{kind}WebhookConfiguration gate it has the rule CREATE pods and no namespaceS" in finding["advice"]
    )
    assert "Exempt the namespace gate." in finding["advice"]


def test_a_webhook_that_is_exempt_from_itself_comes_back_and_lets_the_others_in():
    scene = gated(namespaceSelector=exempting("gate"))
    assert everyone(scene) == {"gate": "2 0 2", "web": FREE}
    [finding] = failure(scene)["cluster"]
    assert "blocks the pods of shop/web; it comes back" in finding["message"]


@pytest.mark.parametrize("scene", [gated({"b1": 1, "c1": 1}), gated(failurePolicy="Ignore")])
def test_a_webhook_that_keeps_a_pod_or_fails_open_is_no_finding(scene):
    assert (failure(scene)["cluster"], figures(outcome(scene))) == ([], FREE)


def test_a_pod_that_is_not_ready_keeps_no_webhook_up():
    scene = gated({"b1": 1, "c1": 1})
    scene.pods("gate")[0]["status"]["conditions"] = ready(False)
    assert figures(outcome(scene)) == BLOCKED


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        *(({"rules": [rule(each)]}, BLOCKED) for each in ("*", "*/*", "pods/*", "pods/binding", "*/binding")),
        *(({"rules": [rule(each)]}, FREE) for each in ("services", "pods/exec", "pods/eviction", "nodes")),
        ({"rules": []}, FREE),
        ({"rules": [rule("pods", operations=["*"], apiGroups=["*"], apiVersions=["*"])]}, BLOCKED),
        ({"rules": [rule("pods", operations=["UPDATE", "CONNECT"])]}, FREE),
        ({"rules": [rule("pods", operations=["DELETE"])]}, BLOCKED),
        ({"rules": [rule("pods/status", operations=["UPDATE"])]}, BLOCKED),
        ({"rules": [rule("pods", apiGroups=["metrics.k8s.io"])]}, FREE),
        ({"rules": [rule("pods", apiVersions=["v2"])]}, FREE),
        ({"rules": [rule("*", scope="Cluster")]}, FREE),
        ({"rules": [rule("*", scope="Namespaced")]}, BLOCKED),
        ({"namespaceSelector": exempting("shop")}, FREE),
        ({"namespaceSelector": {"matchLabels": {"podspread.dev/policy": "default"}}}, BLOCKED),
        ({"namespaceSelector": None, "objectSelector": {}}, BLOCKED),
        ({"objectSelector": {"matchLabels": {"app": "web"}}}, BLOCKED),
        ({"objectSelector": {"matchLabels": {"app": "cart"}}}, FREE),
        ({"objectSelector": {"matchLabels": {"app": "web"}}, "rules": [rule("pods/binding")]}, FREE),
        (conditions("request.namespace != 'shop'"), FREE),
        (conditions("request.namespace == 'shop'", "request.resource.resource == 'pods'"), BLOCKED),
        (conditions("object.metadata.labels['app'].startsWith('w')"), BLOCKED),
        (conditions("has(object.metadata.labels.inject)"), FREE),
        (conditions("has(object.spec.hostNetwork)"), MAYBE),
        (conditions("has(object.metadata.annotations)"), MAYBE),
        (conditions("!('system:nodes' in request.userInfo.groups)"), MAYBE),
        (conditions("authorizer.group('').resource('pods').check('get').allowed()"), MAYBE),
        (conditions("object.metadata.labels['absent'] == 'x'"), MAYBE),
        (conditions("request.namespace.find('[a-z]') == ''"), MAYBE),
        (conditions("has(object.spec.hostNetwork)", "request.namespace != 'shop'"), FREE),
    ],
    ids=str,
)
def test_a_webhook_blocks_what_its_rules_selectors_and_conditions_match(fields, expected):
    found = outcome(dead(**fields))
    assert figures(found) == expected
    assert ("may block" in str(found["stuck"])) == (expected == MAYBE)


@pytest.mark.parametrize(
    ("selector", "expected"),
    [({"matchLabels": {"mesh": "on"}}, MAYBE), (exempting("shop"), FREE), (exempting("blog"), BLOCKED)],
)
def test_of_a_namespace_that_the_input_lacks_only_the_name_is_known(selector, expected):
    scene = dead(namespaceSelector=selector)
    scene.objects.remove(scene.find("Namespace", "shop"))
    assert figures(outcome(scene)) == expected


def test_an_object_selector_tells_the_workloads_of_one_namespace_apart():
    scene = dead(objectSelector={"matchLabels": {"app": "web"}})
    scene.deployment("cart", {"a1": 1, "c1": 1})
    assert [everyone(scene)[name] for name in ("web", "cart")] == [BLOCKED, FREE]


def test_a_label_that_admission_adds_does_not_exempt_the_next_pod():
    scene = dead(objectSelector={"matchExpressions": [{"key": "injected", "operator": "DoesNotExist"}]})
    for pod in scene.pods("web"):
        pod["metadata"]["labels"]["injected"] = "true"
    assert figures(outcome(scene)) == MAYBE


def test_a_webhook_on_nodes_blocks_the_taint_whatever_namespaces_it_exempts():
    scene = gated(rules=[rule("*", operations=["CREATE", "UPDATE"])], namespaceSelector=exempting("gate"))
    assert everyone(scene) == {"gate": "2 0 0 WebhookDown", "web": BLOCKED}
    assert "Take nodes out of that rule" in failure(scene)["cluster"][0]["advice"]
    assert everyone(scene, nodes_removed=True) == {"gate": "2 0 2", "web": FREE}


def test_a_pod_whose_eviction_was_refused_may_stay_although_the_webhook_comes_back():
    scene = gated(rules=[rule("pods", operations=["CREATE", "DELETE"])], namespaceSelector=exempting("gate"))
    assert everyone(scene) == {"gate": "2 0 2", "web": MAYBE}
    assert "does not try again" in outcome(scene)["stuck"][0]["message"]
    assert everyone(scene, nodes_removed=True) == {"gate": "2 0 2", "web": FREE}


def test_two_webhooks_that_exempt_only_themselves_deadlock_each_other():
    scene = gated(namespaceSelector=exempting("gate"))
    add_webhook(scene, "mesh", {"c1": 1}, namespaceSelector=exempting("mesh"))
    assert everyone(scene) == {"gate": "2 0 0 WebhookDown", "mesh": "1 0 0 WebhookDown", "web": BLOCKED}
    gate, mesh = (each["advice"] for each in failure(scene)["cluster"])
    assert "must pass mesh.example.com" in gate
    assert "must pass gate.example.com" in mesh


def test_webhooks_come_back_one_after_another():
    scene = gated(namespaceSelector=exempting("gate"))
    add_webhook(scene, "mesh", {"c1": 1}, namespaceSelector=exempting("mesh", "gate"))
    assert everyone(scene) == {"gate": "2 0 2", "mesh": "1 0 1", "web": FREE}


def test_a_webhook_that_may_block_itself_leaves_all_who_wait_for_it_in_doubt():
    scene = gated(**conditions("has(object.spec.hostNetwork)"))
    add_webhook(scene, "mesh", {"c1": 1}, namespaceSelector=exempting("mesh", "gate"))
    assert everyone(scene) == {"gate": "2 0 ~0 WebhookDown", "mesh": "1 0 ~0 WebhookDown", "web": MAYBE}
    assert all("may never come back" in each["message"] for each in failure(scene)["cluster"])


def test_a_webhook_takes_the_last_room_before_the_pods_that_wait_for_it():
    scene = three_zones(cpu="2")
    scene.deployment("full", dict.fromkeys(("a1", "a2", "b1"), 1), cpu="2")
    scene.deployment("app", {"c1": 1}, cpu="2")
    add_webhook(scene, "gate", {"c2": 1}, cpu="2", namespaceSelector=exempting("gate"))
    assert everyone(scene) == {"gate": "1 0 ~1", "app": "1 0 ~0 NoRoom"}


@pytest.mark.parametrize("fault", ["no Service", "no such port", "no Ready pod"])
def test_a_webhook_that_is_down_already_blocks_but_is_not_blamed_on_the_loss(fault):
    scene = gated({"b1": 1})
    if fault == "no Service":
        scene.objects.remove(scene.find("Service", "gate"))
    elif fault == "no such port":
        scene.find("Service", "gate")["spec"]["ports"] = [{"port": 8443}]
    else:
        scene.pods("gate")[0]["status"]["conditions"] = ready(False)
    assert (failure(scene)["cluster"], figures(outcome(scene))) == ([], BLOCKED)
    assert "no Ready pod even now: gate.example.com" in drill(scene)["warnings"][0]


def test_backends_that_cannot_be_judged_are_named_once():
    scene = gated(clientConfig={"url": "https://gate.example.com/check"})
    add_webhook(scene, "mesh", {"c1": 1})
    scene.find("Service", "mesh")["spec"] = {"type": "ExternalName", "externalName": "mesh.example.com"}
    [warning] = drill(scene)["warnings"]
    assert warning.endswith("taken to keep working: gate.example.com, mesh.example.com")
    assert (failure(scene)["cluster"], figures(outcome(scene))) == ([], FREE)


def test_an_unreadable_configuration_is_named():
    with pytest.raises(InputError, match=r"ValidatingWebhookConfiguration gate: .*rules"):
        drill(gated(rules="pods"))


def test_a_dump_holds_what_a_drill_reads_of_a_webhook_and_no_address_or_certificate():
    scene = dead(namespaceSelector=exempting("gate"), **conditions("request.namespace == 'shop'"))
    whole = scene.find("ValidatingWebhookConfiguration", "gate")
    whole["webhooks"][0]["clientConfig"]["caBundle"] = "c2VjcmV0"
    whole["webhooks"][0]["clientConfig"]["service"]["path"] = "/secret"
    whole["webhooks"].append(
        {"name": "far.example.com", "clientConfig": {"url": "https://secret.example.com"}}
    )
    before, dumped = drill(scene), redacted(kinds.WEBHOOK_CONFIGURATIONS[1], json.dumps(whole).encode())
    assert b"secret" not in dumped
    assert b"c2VjcmV0" not in dumped
    scene.objects[scene.objects.index(whole)] = json.loads(dumped)
    assert drill(scene) == before


def test_an_eviction_is_refused_only_while_no_pod_of_the_webhook_is_ready():
    snapshot = gated(rules=[rule("pods/eviction")]).snapshot()
    webhooks, pod = Webhooks(snapshot), snapshot.pods.get("shop", "web-h1-0")
    one_left, none_left = webhooks.down(lambda it: it.node == "c2"), webhooks.down(lambda it: False)
    assert webhooks.refusal([requests.eviction(pod)], one_left) is None
    assert webhooks.refusal([requests.eviction(pod)], none_left).webhook.name == "gate.example.com"
    assert webhooks.refusal([requests.creation(pod, snapshot)], none_left) is None


@pytest.mark.parametrize(
    ("placed", "fields", "web", "words"),
    [
        (
            {"a1": 1, "c1": 2},
            {},
            BLOCKED,
            "for its quorum, and blocks the pods of gate/gate, shop/web; it never",
        ),
        ({"a1": 1, "c1": 2}, {"namespaceSelector": exempting("gate")}, FREE, "comes back once they are"),
        ({"a1": 1, "b1": 1, "c1": 1}, {}, FREE, None),
    ],
)
def test_a_webhook_is_down_while_its_pods_have_no_quorum(placed, fields, web, words):
    scene = gated(placed, **fields)
    scene.find("Deployment", "gate")["metadata"]["annotations"] = {"podspread.dev/quorum": "majority"}
    assert figures(outcome(scene)) == web
    assert [words in each["message"] for each in failure(scene)["cluster"]] == [True] * bool(words)


def test_a_webhook_whose_pods_are_stuck_is_told_what_would_free_them():
    scene = dead(namespaceSelector=exempting("gate"))
    [finding] = failure(scene)["cluster"]
    assert finding["advice"].endswith(outcome(scene, name="gate")["stuck"][0]["advice"])
