import json
import re
import shlex
from html.parser import HTMLParser

import pytest

from podspread.webhook.cli.output import drill_page
from tests.policies.drills.drilling import three_zones
from tests.policies.drills.gates import add_webhook
from tests.policies.drills.test_affected import caller, with_cache
from tests.policies.drills.test_quorums import monitors
from tests.policies.drills.test_rescheduling import tight
from tests.policies.scenes import Scene
from tests.sandbox import objects
from tests.sandbox.objects import ZONE
from tests.webhook.cli.output.clusters import (
    SPELLED_OUT,
    flowing,
    host,
    hostile,
    mostly_spot,
    printed,
    realistic,
)

HARMLESS = {"class", "id", "href", "lang", "charset", "name", "content", "http-equiv"}
INLINE = {"a", "b", "small", "span"}


class Page(HTMLParser):
    """The tags, attributes and links that a browser would find, and the text from each anchor to the next."""

    def __init__(self, scene, *arguments):
        super().__init__()
        self.tags, self.attributes, self.links, self._parts = set(), set(), set(), [["top", ""]]
        self.source = printed("drill", scene, "-o", "html", *arguments)
        self.feed(self.source.partition("</style>")[2])
        self.at = {anchor: flowing(text) for anchor, text in self._parts}
        self.text = flowing(" ".join(text for _, text in self._parts))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)
        self.links.update(value for name, value in attrs if name == "href")
        if anchor := dict(attrs).get("id") or (tag == "h2" and "heading"):
            self._parts.append([anchor, ""])
        self.handle_data("" if tag in INLINE else " ")

    def handle_data(self, data):
        self._parts[-1][1] += data

    def marks(self, anchor):
        """How each zone's box is drawn, before the plan."""
        boxes = self.source.partition(f'id="{anchor}"')[2].partition("<div>")[0]
        return {zone: mark for mark, zone in re.findall(r'class="(\w+)"><small>(.*?)<', boxes)}


@pytest.fixture(scope="module")
def page():
    return Page(realistic())


@pytest.mark.parametrize(("arguments", "mark"), [((), "Down"), (("--lose", "zone"), "untried")])
def test_a_box_shows_the_replicas_on_spot_and_what_losing_them_does(arguments, mark):
    page = Page(mostly_spot(), *arguments)

    assert page.marks("shop/deployment/basket")["on spot"] == mark
    assert "on spot 6" in page.at["shop/deployment/basket"]
    assert "on spot" not in page.marks("shop/deployment/invoices")
    assert ("Losing all spot nodes" in page.text) == (mark == "Down")


def test_what_the_cluster_would_lose_comes_first_and_does_not_read_as_an_outage(page):
    verdict = f"Losing node {host('b1')} takes cluster DNS down. After podspread's plan: none of these"

    assert page.text.index(verdict) < page.text.index("Down 7 → 3 would lose all of several replicas")
    assert page.text.index("Spread the pods of kube-system/coredns") < page.text.index("Losing each zone")
    assert "Would take cluster DNS down; not so after the plan." in page.text
    assert not re.search(r"\bnow\b", page.text, re.IGNORECASE)


def test_a_workload_has_its_zones_and_its_worst_loss_before_and_after_the_plan(page):
    now, after = page.at["kube-system/deployment/coredns"].split(" After the plan ")

    assert f"a 0 b 2 c 0 Down without node {host('b1')}: 2 → 0 → 2. Also without zone eu-west-1b." in now
    assert after == "a 0 b 1 c 1 Degraded without zone eu-west-1b: 2 → 1 → 2."
    assert page.marks("kube-system/deployment/coredns") == {"a": "empty", "b": "Down", "c": "empty"}


def test_a_stuck_replica_has_its_cause_and_advice_under_the_loss_in_which_it_is_stuck():
    scene = three_zones()
    scene.deployment("web", {"a1": 2, "b1": 1})
    scene.pods("web")[-1]["spec"]["tolerations"] = [{"operator": "Exists"}]

    web = Page(scene, "--lose", "zone").at["shop/deployment/web"].partition("After the plan")[0]

    assert re.search(r"Degraded without zone b: 3 → 2 → 2\. 1 stuck: NotEvicted .+\. \w", web)
    assert "zone a" not in web  # It keeps fewer replicas there, but recovers.


def test_a_zone_that_was_not_lost_is_not_drawn_as_harmless():
    scene = three_zones()
    scene.deployment("in-b", {"b1": 2})
    scene.deployment("spread", {"a1": 1, "b1": 1})

    alone, together = (Page(scene, "--lose", "zone=a", *more) for more in ((), ("--lose", "zone=b")))

    assert alone.marks("shop/deployment/in-b")["b"] == "untried"
    assert alone.marks("shop/deployment/spread") == {"a": "Degraded", "b": "untried", "c": "empty"}
    assert "does not lose the zone by itself, which may be fatal" in alone.text
    assert together.marks("shop/deployment/spread") == {"a": "untried", "b": "untried", "c": "empty"}


def test_a_quorum_is_explained_with_those_who_are_judged_together():
    drawn = Page(monitors("a1", "c1", "c2"), "--lose", "zone=c")

    assert "No quorum 2 would lose their majority" in drawn.at["top"]
    assert "Ceph needs 2 of its 3 members" in drawn.text
    assert "it is judged with mon-a and mon-c" in drawn.text


def test_declared_needs_stand_apart_from_guesses_and_an_accepted_risk_has_its_reason():
    scene = caller(caller(with_cache(), "cart", X="redis://cache"), "web", needs="cache")
    scene.find("Deployment", "cart")["metadata"]["annotations"] = {"podspread.dev/accept-risk": "It retries."}

    drawn = Page(scene, "--lose", "zone=c")

    assert re.search(
        r"Affected 1 [\w ]+ shop/web Probably affected 1 [\w ]+ shop/cart \(acc", drawn.at["top"]
    )
    assert "Accepted risks 1" in drawn.at["top"]
    assert "Affected without zone c: it needs shop/cache" in drawn.at["shop/deployment/web"]
    assert "it probably needs shop/cache" in drawn.at["shop/deployment/cart"]
    assert "Accepted risk: It retries." in drawn.at["shop/deployment/cart"]


def test_a_workload_that_may_be_preempted_is_at_risk_though_it_has_no_pod_on_the_lost_nodes():
    scene = tight()
    scene.deployment("web", {"c1": 1}, cpu=1, priority=100)
    scene.deployment("batch", {"a1": 1}, cpu=1)

    drawn = Page(scene, "--lose", "zone=c")

    assert "May be preempted 1 may lose a pod to another workload shop/batch" in drawn.at["top"]
    assert "May be preempted without zone c." in drawn.at["shop/deployment/batch"]


def first_failure(scene):
    return json.loads(printed("drill", scene, "-o", "json", "--lose", "zone=a"))["failures"][0]


def command_in(text):
    *words, patch = shlex.split(re.search(r"kubectl patch .*?}'", text)[0])
    return " ".join(words), json.loads(patch)


def test_a_workload_has_its_advice_and_its_fix_as_one_command():
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 2})
    [expected] = first_failure(scene)["workloads"]

    web = Page(scene, "--lose", "zone=a").at["shop/deployment/web"]

    assert expected["advice"] in web
    assert command_in(web) == ("kubectl patch deployment web -n shop -p", expected["fix"])


def test_a_webhook_that_locks_itself_out_has_its_fix_before_any_workload():
    scene = Scene("a1", "b1")
    add_webhook(scene, "gate", {"a1": 2})
    [expected] = first_failure(scene)["cluster"]

    top = Page(scene, "--lose", "zone=a").text.partition("Workloads, by namespace")[0]

    assert command_in(top) == ("kubectl patch validatingwebhookconfiguration gate -p", expected["fix"])


def test_the_nodes_to_add_stand_with_the_loss_and_with_the_workload_that_lacks_room():
    scene = Scene()
    for name in ("a1", "b1"):
        scene.node(name, cpu="2")
    scene.deployment("web", {"a1": 1, "b1": 1}, cpu="2")
    [expected] = first_failure(scene)["nodesToAdd"]

    drawn = Page(scene, "--lose", "zone=a")

    assert f"request 2 cpu. Add {expected['message']}." in drawn.text
    assert f"without zone a: Add {expected['message']}." in drawn.at["shop/deployment/web"]


@pytest.mark.parametrize("most_in_full", [1000, 10])
def test_no_workload_that_is_at_risk_is_left_out(monkeypatch, most_in_full):
    monkeypatch.setattr(drill_page, "_MOST_IN_FULL", most_in_full)
    scene = Scene(*(f"{zone}{number}" for zone in "ab" for number in range(30)))
    for number in range(210):
        scene.deployment(f"stacked-{number}", {f"a{number % 30}": 2})
    scene.deployment("lone", {"b1": 1})
    scene.deployment("fine", {"a1": 1, "b1": 1})

    large = Page(scene)

    for number in range(210):
        assert f"Down without node a{number % 30}: 2 → 0" in large.at[f"shop/deployment/stacked-{number}"]
    assert "Lone, down without node b1" in large.at["shop/deployment/lone"]
    assert ("At no risk: 1 more workload." in large.text) == ("shop/deployment/fine" not in large.at)
    assert ("shop/deployment/fine" in large.at) == (most_in_full == 1000)
    assert "and 186 more, each under its namespace" in large.at["top"]
    assert "These are the worst 20 of 60." in large.text
    assert {link[1:] for link in large.links} <= large.at.keys()


def test_it_names_its_file_and_links_to_each_namespace_and_workload(page):
    assert re.search(r"A simulation of \S*/tmp\w+, by podspread drill", page.text)
    assert {"#gateway", "#shop/statefulset/postgres"} <= page.links
    assert {link.removeprefix("#") for link in page.links} <= page.at.keys()


@pytest.mark.parametrize(
    ("chosen", "only"), [(("-n", "shop"), "in namespace shop"), (("web",), "named web")], ids=["-n", "NAME"]
)
def test_it_says_what_it_is_narrowed_to_and_calls_no_other_node_empty(chosen, only):
    scene = Scene("a1", "b1")
    scene.add(objects.namespace("blog"))
    scene.deployment("web", {"a1": 1})
    scene.deployment("posts", {"b1": 2}, "blog")

    drawn = Page(scene, *chosen)

    assert f"Only workloads {only} are shown." in drawn.at["top"]
    assert f"zone b It touches no workload {only}." in drawn.text


@pytest.mark.parametrize("output", ["table", "html"])
@pytest.mark.parametrize(("tried", "exits"), [((), 0), (("--policy", "strict"), 1)])
def test_the_exit_code_counts_the_policy_that_is_tried(tmp_path, output, tried, exits):
    scene = three_zones()
    scene.add(objects.namespace("blog"))
    scene.deployment("posts", {"a1": 1, "b1": 1, "c1": 1}, "blog")
    values = tmp_path / "values.yaml"
    spread = {"topologyKey": ZONE, "strength": "required", "minDomains": 3}
    values.write_text(json.dumps({"policies": {"strict": {"spread": {"zone": spread}}}}))
    check = ("--lose", "zone=a", "--fail-on", "stuck", "--values", str(values))

    shown = printed("drill", scene, "-o", output, *check, *tried, exits=exits)

    assert ("TopologySpread" in shown) == bool(exits)


def test_it_loads_nothing_and_has_no_tooltip(page):
    assert page.attributes <= HARMLESS
    assert not re.search(r"<script|url\(|@import|//", page.source)


def test_text_from_the_cluster_stays_text(page):
    attacked = Page(hostile())

    assert attacked.tags <= page.tags
    assert attacked.attributes <= HARMLESS
    assert all(re.fullmatch(r"#[\w%/.-]+", link) and link[1:] in attacked.at for link in attacked.links)
    assert all(line.isprintable() for line in attacked.source.split("\n"))
    assert f"{SPELLED_OUT}/pinned{SPELLED_OUT}" in attacked.text


def test_a_cluster_without_zones_and_workloads_that_no_loss_touches_are_drawn():
    scene = Scene()
    for name in ("a1", "b1"):
        scene.node(name, zone=None)
        scene.deployment(f"on-{name}", {name: 1})

    drawn = Page(scene, "--lose", "node=a1")

    assert "Losing node a1" in drawn.text
    assert "Not touched by these losses." in drawn.at["shop/deployment/on-b1"]


def test_it_says_that_the_figures_after_the_plan_count_on_an_autoscaler(tmp_path):
    scene = Scene("a1")
    scene.node("b1", cpu=1)
    scene.pod("filler", "b1", cpu=1)
    scene.deployment("web", {"a1": 2})
    values = tmp_path / "values.yaml"
    values.write_text("policies: {default: {rebalance: {method: surge, requestRoom: true}}}")

    assert "an autoscaler is taken to add the node" in Page(scene, "--values", str(values)).text
