"""How `podspread status` shows moves."""

import re

import pytest

from podspread.policies.moves import history
from podspread.policies.moves.history import FinishedMove
from tests.policies.scenes import NOW
from tests.webhook.cli.running import ROOT
from tests.webhook.reconciler.surging import in_phase
from tests.webhook.reconciler.world import HOUR, MINUTE


def finished(number, **changes):
    fields = {"id": str(number), "time": NOW - number * HOUR, "namespace": "shop", "kind": "Deployment"}
    fields |= {"name": "web", "pod": f"web-{number}", "source": "a1", "target": "c1", "method": "evict"}
    fields |= {"result": "succeeded", "why": "zones 4/2/0 to 3/2/1", "message": "it was replaced"}
    return FinishedMove(**fields | changes)


def remember(installed, *moves):
    installed.store("podspread-history", "history.json", history.dumps(list(moves)))


def test_a_move_is_open_and_then_in_the_history(installed):
    installed.run(MINUTE, until=in_phase(installed.world, "evicted"))
    pod = installed.cluster.evicted[0]["metadata"]["name"]
    same = {"namespace": "shop", "kind": "Deployment", "name": "web", "pod": pod, "from": "a1", "to": "b1"}
    same |= {"method": "evict", "why": "zones 4/0 to 3/1"}

    [opened] = installed.healthy()["open"]
    assert opened.items() >= (same | {"phase": "evicted"}).items()
    assert installed.healthy("-n", "other")["open"] == []
    assert "shop/web waiting for a replacement: zones 4/0 to 3/1" in installed.command(exits=0)

    installed.run(30)

    [ended] = installed.healthy()["history"]
    assert ended.items() >= (same | {"result": "succeeded"}).items()
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", ended["time"])


def test_moves_are_chosen_by_time_and_namespace_and_come_oldest_first(installed):
    remember(installed, finished(13), finished(11), finished(2, namespace="other"), finished(1))

    def pods(*arguments):
        return [move["pod"] for move in installed.healthy(*arguments)["history"]]

    assert pods() == ["web-13", "web-11", "web-2", "web-1"]
    assert pods("--since", "12h", "-n", "shop") == ["web-11", "web-1"]
    assert "is not a duration" in installed.command("--since", "yesterday", exits=2)


def test_a_move_is_found_by_its_replacement_while_it_is_open_and_after_both_pods_are_gone(installed):
    installed.run(MINUTE, until=in_phase(installed.world, "replaced"))
    old = installed.cluster.evicted[0]["metadata"]["name"]
    [new] = [pod for pod in installed.cluster.pods() if "-new" in pod["metadata"]["name"]]
    name = new["metadata"]["name"]

    assert [move["pod"] for move in installed.healthy(name)["open"]] == [old]
    assert f"its replacement is {name}" in installed.command(old, exits=0)

    installed.run(30)
    installed.cluster.remove(new)

    assert [(it["pod"], it["replacement"]) for it in installed.healthy(name)["history"]] == [(old, name)]
    [event] = [it for it in installed.cluster.events("Replacing") if it["involvedObject"]["name"] == name]
    assert event["involvedObject"]["uid"] == new["metadata"]["uid"]
    assert (
        event["message"] == f"Created to replace pod {old}, which podspread moves from a1 (zones 4/0 to 3/1)"
    )


@pytest.mark.parametrize(
    ("arguments", "pods"),
    [
        (["web"], ["web-3", "web-2", "web-1"]),
        (["shop/web"], ["web-3", "web-1"]),
        (["web", "-n", "other"], ["web-2"]),
        (["shop/web", "-n", "shop", "--since", "2h"], ["web-1"]),
        (["shop/web-3"], ["web-3"]),
        (["web-1"], ["web-3", "web-1"]),
        (["api", "--since", "1h"], []),
    ],
)
def test_a_name_chooses_the_moves_of_a_workload_an_old_pod_or_a_replacement(installed, arguments, pods):
    api = finished(4, name="api", pod="api-4")
    remember(installed, api, finished(3, replacement="web-1"), finished(2, namespace="other"), finished(1))

    status = installed.healthy(*arguments)

    assert ([move["pod"] for move in status["history"]], status["notes"]) == (pods, [])


@pytest.mark.parametrize(("name", "closest"), [("wep", "shop/web"), ("other/web", "shop/web"), ("db", None)])
def test_a_name_that_matches_nothing_is_said_to(installed, name, closest):
    remember(installed, finished(2), finished(1))

    [note] = (status := installed.healthy(name))["notes"]

    assert (status["open"], status["history"]) == ([], [])
    assert f"no known move is of a workload or pod called {name.rpartition('/')[2]}" in note
    assert "the history goes back to 2026-06-01T10:00:00Z" in note
    assert re.findall(r"The closest name is (\S+)\.", note) == ([closest] if closest else [])
    assert "no known move" in installed.command(name, exits=0)


@pytest.mark.parametrize(
    "arguments", [[""], ["shop/"], ["/web"], ["shop/pod/web"], ["shop/web", "-n", "other"]]
)
def test_a_malformed_name_is_refused(installed, arguments):
    assert f"{arguments[0]!r} is not " in installed.command(*arguments, exits=2)


def test_the_manual_shows_the_answer_for_one_pod(installed):
    old, new = "web-7d9c5b6f4d-b4x7k", "web-7d9c5b6f4d-q9m2z"
    said = f"pod {old} on a1 was replaced by {new} on c1"
    remember(installed, finished(9, pod=old, replacement=new, method="surge", message=said), finished(1))

    guide = (ROOT / "docs/guides/why-did-it-move.md").read_text()
    shown = guide.partition(f"$ podspread status shop/{new}\n...\n")[2].partition("```")[0]

    assert installed.command(f"shop/{new}", exits=0).rpartition("\n\n")[2] == shown


@pytest.mark.parametrize(("arguments", "shown"), [([], 10), (["--all"], 30), (["--since", "20h"], 21)])
def test_the_table_has_the_last_ten_moves_unless_asked_for_more(installed, arguments, shown):
    remember(installed, *map(finished, range(30)))

    table = installed.command(*arguments, exits=0)

    assert (table.count("shop/web succeeded"), "web-0 " in table) == (shown, True)


@pytest.mark.parametrize("columns", [50, 80])
def test_long_names_fit_and_text_from_the_cluster_stays_text(installed, columns):
    long = dict.fromkeys(("name", "pod", "source", "target"), "x" * 253)
    odd = dict.fromkeys(("name", "pod", "result", "why", "message"), "[red]\x1b[2J\x9b\n")
    remember(installed, finished(1, **long, time=1e300), finished(2, **odd, time=-1e300))

    table = installed.command(exits=0, columns=columns)

    assert max(map(len, table.splitlines())) <= columns
    assert table.replace("\n", "").isprintable()
    assert table.count(r"[red]\x1b[2J\x9b\n") == 6
    assert installed.command("-o", "json", exits=0).isascii()


def test_the_manual_shows_what_status_prints(installed):
    said = "a node in zone c did not come within roomTimeout, so pod search-6b8f-x2k8p stays on b1"
    search = {"name": "search", "pod": "search-6b8f-x2k8p", "source": "b1", "target": "", "method": "surge"}
    search |= {"result": "rolled_back", "why": "zones 2/2/0 to 2/1/1, needs a new node", "message": said}
    remember(installed, finished(9, pod="web-7d9c5b6f4d-b4x7k"), finished(8, **search))
    installed.cluster.pause()

    guide = (ROOT / "docs/guides/why-did-it-move.md").read_text()
    shown = guide.partition("$ podspread status --since 12h\n")[2]

    assert installed.command("--since", "12h", exits=1) == shown.partition("```")[0]
