"""The proof by slots, against trying every way to place the other pods."""

from itertools import product
from operator import floordiv, sub
from random import Random

import pytest

from podspread.policies.simulation.scheduling.slots import Slots


def fewest_slots(need, free, others, *, most_on_a_node, closed):
    pods, found = [size for size, count in others for _ in range(count)], []
    for places in product(range(len(free) + 1), repeat=len(pods)):
        rooms = [*free, need]  # The last place is nowhere.
        for size, place in zip(pods, places, strict=True):
            rooms[place] = tuple(map(sub, rooms[place], size))
        if min(map(min, rooms[:-1])) >= 0:
            slots = (min(most_on_a_node, *map(floordiv, room, need)) for room in rooms[:-1])
            found.append(sum(sorted(slots, reverse=True)[closed:]))
    return min(found)


@pytest.mark.parametrize("resources", [1, 2])
def test_it_never_proves_too_much_and_with_enough_tries_proves_all_that_is_true(resources):
    for random in map(Random, range(400)):

        def amounts(least, most, random=random):
            return tuple(random.randint(least, most) for _ in range(resources))

        need, free = amounts(1, 5), [amounts(5, 20) for _ in range(random.randint(1, 3))]
        others = [(amounts(0, most), random.randint(0, 2)) for most in (12, 4)]
        rules = {"most_on_a_node": random.choice([1, 3, 99]), "closed": random.choice([0, 0, 0, 1])}
        truth = fewest_slots(need, free, others, **rules)
        assert Slots(need=need, wanted=truth, tries=1000, **rules).surely_remain(free, others)
        for tries in (0, 2, 1000):
            assert not Slots(need=need, wanted=truth + 1, tries=tries, **rules).surely_remain(free, others)
