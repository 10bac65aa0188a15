"""The stored format, and the sums that are kept in it."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from podspread.policies.errors import InputError
from podspread.policies.model import OwnerRef
from podspread.policies.model.steering import Pin
from podspread.policies.moves.ledger import Ledger
from podspread.policies.moves.past_moves import HOUR, LastMove
from podspread.policies.moves.record import NodeRequest
from podspread.policies.planner.purposes.evacuation import EVACUATION
from podspread.policies.planner.purposes.judging import purpose_of
from tests.policies.moves.test_back_off import record
from tests.policies.scenes import NOW

# As the first release wrote it. Never edit this file: a later format gets a sample of its own.
VERSION_1 = Path(__file__).with_name("state_v1.json").read_text()


def test_a_state_of_version_1_opens_with_its_meaning():
    ledger = Ledger.loads(VERSION_1)

    assert ledger.move_of(OwnerRef("shop", "Deployment.apps", "web")).target == "b1"
    assert ledger.last_move_of(OwnerRef("shop", "StatefulSet.apps", "db")).until == NOW + 60
    assert ledger.spent_by_namespace(NOW) == {"shop": 2}


def test_a_state_of_version_1_is_written_back_whole_as_version_2():
    assert (json.loads(VERSION_1) | {"version": 2}).items() <= json.loads(
        Ledger.loads(VERSION_1).dumps()
    ).items()


def test_no_text_is_an_empty_ledger():
    assert Ledger.loads("") == Ledger()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"version": 3, "moves": []}', "format version 3; this podspread reads 1 to 2"),
        ('{"moves": {}}', "missing required field `version`"),
        (VERSION_1[:300], "unreadable"),
        (VERSION_1.replace('"evicted"', '"parked"'), "parked"),
        ("[]", "unreadable"),
        ('{"version": 1, "other": ' + "[" * 100_000, "unreadable"),
    ],
    ids=["newer", "unversioned", "cut short", "unknown phase", "a list", "nested"],
)
def test_any_other_state_is_refused_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        Ledger.loads(text)


@pytest.mark.parametrize(("later", "spent"), [(0, 3), (HOUR - 1, 3), (HOUR + 60, 1), (HOUR + 660, 0)])
def test_an_eviction_counts_for_an_hour_and_at_most_a_minute_more(later, spent):
    ledger = (
        Ledger().with_eviction("shop", NOW).with_eviction("shop", NOW + 59).with_eviction("shop", NOW + 600)
    )

    assert ledger.spent_by_namespace(NOW + later).total() == spent


def test_old_evictions_and_histories_are_dropped_but_not_a_lost_replica():
    moved, short, new = (OwnerRef("shop", "App", name) for name in ("moved", "short", "new"))
    ledger = Ledger().with_eviction("shop", NOW).with_last_move(LastMove(workload=moved, ended=NOW))
    ledger = ledger.with_last_move(LastMove(workload=short, ended=NOW, replicas_before=3))

    later = NOW + 3 * HOUR
    ledger = ledger.with_eviction("shop", later).with_last_move(LastMove(workload=new, ended=later))

    assert [history.workload for history in ledger.last_moves.values()] == [short, new]
    assert len(ledger.spent) == 1


def test_failures_with_the_longest_names_leave_half_a_config_map_free():
    ledger = Ledger()
    for number in range(600):
        workload = OwnerRef("n" * 63, "K" * 253, f"{number:0253}")
        ledger = ledger.with_last_move(
            LastMove(workload=workload, ended=NOW, failure="f" * 600, replicas_before=2)
        )

    assert len(ledger.dumps()) < 1 << 19
    assert ledger.last_move_of(workload)


def test_a_request_for_a_node_is_stored_under_its_released_name_and_read_back():
    request = NodeRequest(place="a node", pin=Pin(own_node=True), timeout=60)
    move = replace(record("shop"), surge=True, request=request)
    ledger = Ledger().with_move(move).with_room_request("shop", NOW).with_bought_node(move, "c1", NOW)

    assert json.loads(ledger.dumps())["moves"][move.id]["room"]["place"] == "a node"
    assert Ledger.loads(ledger.dumps()) == ledger


def test_an_evacuation_that_was_stored_without_a_purpose_is_still_one():
    stored = json.loads(Ledger().with_move(move := record("shop")).dumps())
    stored["moves"][move.id]["evacuation"] = True

    assert purpose_of(Ledger.loads(json.dumps(stored)).moves[move.id]) is EVACUATION
