"""The history's format, and its bounds."""

import pytest

from podspread.policies.errors import InputError
from podspread.policies.model import OwnerRef
from podspread.policies.model.steering import Places
from podspread.policies.moves import history
from podspread.policies.moves.facts import Ending, Result
from podspread.policies.moves.ledger import Ledger
from podspread.policies.moves.record import MoveRecord, Newest, Phase

VERSION_1 = """{"version": 1, "moves": [{"id": "5f1c0d2ab3e4", "time": 1798168329.5, "namespace": "shop",
"kind": "Deployment", "name": "web", "pod": "web-1", "source": "a1", "target": "c1", "method": "surge",
"result": "succeeded", "why": "zones 2/0 to 1/1", "message": "it was replaced"}]}"""


def with_longest_names(ledger, number, text="x"):
    owner = OwnerRef("n" * 63, text * 5000, text * 5000)
    move = MoveRecord(
        **dict.fromkeys(("pod", "uid", "source", "target"), "p" * 253),
        **dict.fromkeys(("generation", "replicas", "started", "expires"), 0),
        id=f"{number:012}",
        workload=owner,
        controller=owner,
        newest=Newest(0, frozenset()),
        places=Places((), ()),
        nominate=False,
        phase=Phase.REPLACED,
        replacement="r" * 63,  # The longest that Kubernetes generates.
        why=f"evacuation, {'k' * 63} {'9999/' * 8} to {'9999/' * 8}, needs a new node",
    )
    return ledger.with_finished(
        move, Ending(Result.ROLLED_BACK, text * 5000, node="t" * 253), 1.7e9 + number / 7
    )


def finished(count, text="x"):
    return [with_longest_names(Ledger(), number, text).finished[0] for number in range(count)]


def test_version_1_opens_whole():
    [move] = history.loads(VERSION_1)

    assert (move.pod, move.target, move.why) == ("web-1", "c1", "zones 2/0 to 1/1")
    assert history.loads(history.dumps([move])) == [move]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"version": 2, "moves": 7}', "format version 2; this podspread reads 1"),
        ('{"moves": []}', "unreadable.*version"),
        ('{"version": 1, "moves": [{}]}', "unreadable.*id"),
        (VERSION_1[:-9], "unreadable"),
        ('{"version": 1, "x": ' + "[" * 100_000, "unreadable"),
    ],
    ids=["later", "no version", "no fields", "cut short", "nested"],
)
def test_what_cannot_be_read_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        history.loads(text)


def test_the_last_500_moves_fit_a_configmap_with_the_longest_names():
    moves = finished(520)

    kept = history.merged(moves[10:], [*moves[:10], *moves[-5:]])

    assert kept == moves[-500:]
    assert len(history.dumps(kept).encode()) < 2**20


def test_text_that_swells_in_json_costs_the_oldest_moves():
    moves = finished(500, "\x01")

    kept = history.merged(moves, [])

    assert 100 < len(kept) < 500
    assert kept == moves[-len(kept) :]
    assert len(history.dumps(kept).encode()) < 2**20


def test_a_ledger_keeps_only_the_last_100_for_a_history_that_cannot_be_written_and_stays_version_1():
    ledger = Ledger()
    for number in range(150):
        ledger = with_longest_names(ledger, number)

    assert list(ledger.finished) == finished(150)[-100:]
    assert Ledger.loads(ledger.dumps()) == ledger
    assert len(ledger.dumps()) < 200_000
