from random import Random

import pytest

from podspread.policies import backoff


@pytest.fixture(autouse=True)
def same_pauses(monkeypatch):
    """A retry's pause is random, and moves the virtual clock."""
    monkeypatch.setattr(backoff, "random", Random(0))
