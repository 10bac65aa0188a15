"""The reconciler with every purpose on. `refereed.check` and the referee have what must hold."""

from collections import Counter

from tests.webhook.reconciler.refereed import check


def test_the_reconciler_makes_only_moves_with_a_purpose_and_then_rests():
    purposes = Counter()
    for seed in range(12):
        try:
            purposes += check(seed)
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
    assert {"spread", "floor", "way back", "balance", "new node"} <= purposes.keys()
