import pytest

from podspread.policies import InputError
from tests.policies.scenes import config


def settings(**given):
    return config({"reconciler": {"zoneBalance": given}}).reconciler.zone_balance


def test_zone_balance_is_off_by_default_and_tolerates_ten_points():
    assert (settings().enabled, settings().tolerance) == (False, 10)


@pytest.mark.parametrize(("written", "points"), [("0%", 0), ("5%", 5), (" 25% ", 25), ("100%", 100)])
def test_a_tolerance_is_a_percentage(written, points):
    assert settings(tolerance=written).tolerance == points


@pytest.mark.parametrize("written", [10, 0.1, "10", "101%", "-1%", "2.5%", "", True, ["10%"]])
def test_any_other_tolerance_is_refused_with_an_example(written):
    with pytest.raises(InputError, match=r"reconciler.zoneBalance.tolerance: expected .* such as 10%, found"):
        settings(tolerance=written)
