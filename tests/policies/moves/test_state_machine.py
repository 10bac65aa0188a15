"""Properties of the tables, over every combination of what can be observed."""

import itertools
from functools import reduce
from operator import or_

import pytest
from msgspec.structs import replace

from podspread.policies.moves.facts import NOTHING, Action, Fact, Result
from podspread.policies.moves.observation import Observation
from podspread.policies.moves.record import Phase
from podspread.policies.moves.state_machine import step
from podspread.policies.planner.methods.evict import EVICT
from tests.policies.moves.test_back_off import record
from tests.policies.scenes import NOW

SEEN = [Fact.SUPERSEDED, Fact.OLD_POD_GONE, Fact.CREATED, Fact.BETTER, Fact.NO_BETTER, Fact.AVAILABLE]
SNAPSHOTS = [
    reduce(or_, it, NOTHING) for size in range(len(SEEN) + 1) for it in itertools.combinations(SEEN, size)
]
MOVE = record("shop")


def steps(phase, last, now=NOW):
    return [
        step(replace(MOVE, phase=phase), EVICT.steps, Observation(seen | last), now) for seen in SNAPSHOTS
    ]


@pytest.mark.parametrize("phase", [Phase.RECORDED, Phase.EVICTED, Phase.REPLACED])
@pytest.mark.parametrize("last", [NOTHING, *Fact], ids=str)
def test_an_eviction_is_asked_for_only_straight_after_its_dry_run(phase, last):
    evicts = {bool(each and each.action is Action.EVICT) for each in steps(phase, last)}

    assert evicts == {phase is Phase.RECORDED and last is Fact.DRY_RUN_PASSED}


def test_a_new_leader_fences_a_recorded_move_whatever_it_sees():
    assert {each.action for each in steps(Phase.RECORDED, NOTHING)} == {Action.FENCE}


@pytest.mark.parametrize("phase", [Phase.EVICTED, Phase.REPLACED])
def test_an_expired_move_ends_but_fails_only_on_what_the_api_server_confirms(phase):
    assert all(each.ending for each in steps(phase, Fact.CACHE_CONFIRMED, MOVE.expires))
    for last in (NOTHING, Fact.CACHE_LAGS):
        endings = [each.ending for each in steps(phase, last, MOVE.expires) if each and each.ending]
        assert {each.result for each in endings} == {Result.SUCCEEDED, Result.MISSED, Result.SUPERSEDED}


@pytest.mark.parametrize(
    ("available_at", "old_pod", "ends"),
    [(NOW, Fact.OLD_POD_GONE, True), (NOW + 1, Fact.OLD_POD_GONE, False), (NOW, NOTHING, False)],
)
def test_success_waits_for_min_ready_seconds_and_for_the_old_pod_to_go(available_at, old_pod, ends):
    observed = Observation(Fact.CREATED | Fact.BETTER | old_pod, available_at=available_at)

    assert bool(step(replace(MOVE, phase=Phase.REPLACED), EVICT.steps, observed, NOW)) == ends
