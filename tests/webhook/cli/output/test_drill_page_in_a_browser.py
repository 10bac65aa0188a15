"""What a person sees of the page: on a laptop, on a phone and on paper."""

import json
import re

import pytest

from tests.sandbox.browser import browser
from tests.webhook.cli.output.clusters import host, hostile, mostly_spot, printed, realistic, six_zones

LAPTOP, PHONE = (1366, 650), (360, 740)

# The text that is drawn wholly inside the window.
IN_SIGHT = """(() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const range = new Range(), seen = [];
  while (walker.nextNode()) {
    range.selectNode(walker.currentNode);
    const box = range.getBoundingClientRect();
    const inside = box.top >= 0 && box.bottom <= innerHeight && box.left >= 0 && box.right <= innerWidth;
    if (inside && walker.currentNode.parentElement.checkVisibility()) seen.push(walker.currentNode.data);
  }
  return seen;
})()"""
CUT_OFF = """[...document.querySelectorAll("html, body, body *")]
  .filter(it => it.clientWidth && it.scrollWidth > it.clientWidth + 1).map(it => it.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with browser(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.fixture
def show(tab, tmp_path):
    def shown(scene, size):
        (file := tmp_path / "drill.html").write_text(printed("drill", scene, "-o", "html"), encoding="utf-8")
        tab.open(file, *size)

    return shown


def effects(scene):
    failures = json.loads(printed("drill", scene, "-o", "json"))["failures"]
    return [effect for failure in failures for effect in failure["workloads"]]


def unspaced(text):
    """A line may break anywhere, even inside a name."""
    return re.sub(r"\s", "", text)


@pytest.mark.parametrize("size", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_the_first_screen_names_the_worst_loss_and_every_workload_that_goes_down(tab, show, size):
    down = [it for it in effects(realistic()) if it["impact"] == "Down" and it["replicas"] > 1]
    names = {f"{it['namespace']}/{it['name']}" for it in down}
    show(realistic(), size)

    seen = set(tab.evaluate(IN_SIGHT))

    assert len(names) == 7
    assert names <= seen
    assert f"Losing node {host('b1')} takes cluster DNS down." in seen


@pytest.mark.parametrize("size", [LAPTOP, PHONE], ids=["laptop", "phone"])
@pytest.mark.parametrize("scene", [realistic, mostly_spot, six_zones, hostile])
def test_nothing_is_cut_off(tab, show, scene, size):
    show(scene(), size)

    assert tab.evaluate(CUT_OFF) == []


def test_a_link_leads_to_its_workload_whose_worst_loss_a_phone_shows(tab, show):
    show(realistic(), PHONE)

    tab.evaluate("""document.querySelector('a[href$="/recommender"]').click()""")

    assert f"Down without node {host('b6')}: 2 → 0 → 0" in "".join(tab.evaluate(IN_SIGHT))


def test_print_has_every_cause_and_its_advice(tab, show):
    stuck = [why for effect in effects(realistic()) for why in effect["stuck"]]
    show(realistic(), LAPTOP)

    paper = unspaced(tab.printed_text())

    assert {why["reason"] for why in stuck} >= {"VolumePinned", "NoMatchingNode", "WaitsForNode"}
    assert [why for why in stuck if unspaced(why["message"]) not in paper] == []
    assert [why for why in stuck if unspaced(why["advice"]) not in paper] == []
    assert "kubectlpatchdeploymentinvoices-nshop-p'{" in paper
    assert unspaced(f"Down without node {host('b6')}: 2 → 0 → 0") in paper


def test_print_has_each_of_six_zones(tab, show):
    show(six_zones(), LAPTOP)

    row = unspaced(tab.printed_text()).partition("shop/everywhereDeployment")[2]

    assert re.match(r"(australia-southeast1-[abc]1){3}(europe-west4-[abc]1){3}Degraded", row)
