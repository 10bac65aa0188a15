import pytest

from tests.policies.drains.any_order import Course
from tests.policies.drains.pools import Pool, mistakes


@pytest.mark.parametrize("seed", range(150))
def test_a_forecast_holds_whatever_the_order_of_nodes_evictions_placements_and_starts(seed):
    pool = Pool(seed)
    forecast = pool.foretell(pool.scene().snapshot())

    for course in range(3):
        in_order = course == 0
        outcome = Course(pool, course).run(in_order=in_order)
        assert mistakes(forecast, outcome, by_node=in_order and pool.at_once == 1) == []
