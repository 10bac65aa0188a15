from types import SimpleNamespace as Stub

import pytest

from podspread.policies.planner.purposes.spread import SPREAD


@pytest.mark.parametrize(
    ("replicas", "surge", "landed", "excess", "succeeds"),
    [
        (12, False, "c1", 1, False),
        (30, False, "b1", 1, True),
        (30, False, "b1", 2, False),
        (30, False, "c1", 2, True),
        (30, True, "c1", 2, False),
    ],
)
def test_an_eviction_is_no_miss_if_a_scale_up_has_crowded_its_target(
    replicas, surge, landed, excess, succeeds
):
    move = Stub(controller="web", replicas=12, surge=surge, target="c1")
    shift = Stub(before=Stub(excess=(1,)), after=Stub(excess=(excess,)), target=Stub(name=landed))
    context = Stub(snapshot=Stub(owner={"web": Stub(replicas=replicas)}.get))

    assert SPREAD.is_served(shift, move, context) is succeeds
