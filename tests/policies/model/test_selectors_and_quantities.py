"""Seeded fuzzing of two readers that every pod passes through, against plain restatements of the rules."""

from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kubernetes.utils.quantity import parse_quantity as client_quantity

from podspread.policies import InputError
from podspread.policies.model.decoding.decode import from_dict
from podspread.policies.model.decoding.wire import without_nulls
from podspread.policies.model.quantity import format_units, parse_quantity, units
from tests.fuzzing import json_values, paths, replaced, result_or_refusal, seeded
from tests.sandbox import objects

keys, values = st.sampled_from("abc"), st.sampled_from(["", "x", "y"])
labels = st.dictionaries(keys, values)
expressions = st.fixed_dictionaries(
    {
        "key": keys,
        "operator": st.sampled_from(["In", "NotIn"]),
        "values": st.lists(values, min_size=1, max_size=3),
    }
) | st.fixed_dictionaries({"key": keys, "operator": st.sampled_from(["Exists", "DoesNotExist"])})
selectors = st.fixed_dictionaries(
    {}, optional={"matchLabels": labels, "matchExpressions": st.lists(expressions, max_size=3)}
)
quantities = st.builds(
    "{}{}".format,
    st.integers(0, 999) | st.decimals(0, 999, places=3).map(Decimal.__str__),
    st.sampled_from(["", "n", "u", "m", "k", "M", "G", "T", "P", "Ki", "Mi", "Gi", "Ti", "Pi", "e3", "E-2"]),
)


def read_selector(selector):
    return from_dict(objects.budget("web", selector=selector)).selector


def selects(selector, pod_labels):
    def holds(key, operator, values=()):
        present = key in pod_labels
        listed = present and pod_labels[key] in values
        return {"In": listed, "NotIn": not listed, "Exists": present, "DoesNotExist": not present}[operator]

    exact = selector.get("matchLabels", {}).items() <= pod_labels.items()
    return exact and all(holds(**each) for each in selector.get("matchExpressions", ()))


@seeded
@given(selectors, labels)
def test_a_selector_matches_as_kubernetes_defines_it_also_once_written_back(selector, pod_labels):
    read = read_selector(selector)
    assert read.matches(pod_labels) == selects(selector, pod_labels) == selects(read.to_dict(), pod_labels)


@seeded
@given(expressions, labels, json_values, labels)
def test_a_damaged_selector_is_refused_or_matches_as_it_now_reads(expression, exact, junk, pod_labels):
    selector = {"matchLabels": exact, "matchExpressions": [expression]}
    for path in [(), *paths(selector)]:
        damaged = replaced(selector, path, junk)
        if read := result_or_refusal(read_selector, damaged):
            assert read.matches(pod_labels) == selects(without_nulls(damaged), pod_labels)


@seeded
@given(quantities)
def test_quantities_agree_with_those_of_the_kubernetes_client(text):
    assert float(parse_quantity(text)) == pytest.approx(float(client_quantity(text)), rel=1e-12)


@seeded
@given(st.text("0123456789.+-eEimkKMG ", max_size=50) | st.text() | st.floats() | st.integers())
def test_anything_is_a_quantity_in_range_or_one_error(anything):
    assert 0 <= (result_or_refusal(parse_quantity, anything) or 0) < 2**63


@seeded
@given(st.sampled_from(["cpu", "memory", "example.com/gpu"]), st.integers(0, 2**50))
def test_an_amount_is_never_written_as_less_than_it_is(resource, amount):
    assert amount <= units(resource, parse_quantity(format_units(resource, amount))) < amount + 2**20


def test_a_quantity_is_exact_and_rounds_up():
    assert parse_quantity("0.1") == Fraction(1, 10)
    assert units("cpu", parse_quantity("1n")) == 1


def test_a_huge_exponent_reads_as_the_largest_amount():
    assert parse_quantity("100e198") == 2**63 - 1


@pytest.mark.parametrize("text", ["", "1K", "1gi", "1 Gi", "1,5", "-1", "1e999999999", "NaN", "0x10"])
def test_what_is_no_quantity_is_refused_with_examples(text):
    with pytest.raises(InputError, match="such as 500m"):
        parse_quantity(text)
