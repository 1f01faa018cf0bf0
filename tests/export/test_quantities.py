import math
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from resettle.quantities import LARGEST, parse_milli, parse_resources

seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)


@pytest.mark.parametrize(
    ("quantity", "milli"),
    [
        ("500m", 500),
        ("2", 2000),
        (2, 2000),
        (0.1, 100),
        (1e21, LARGEST * 1000),
        (".5", 500),
        ("5.", 5000),
        ("+1", 1000),
        ("-1.5", -1500),
        ("1k", 10**6),
        ("1M", 10**9),
        ("1E", 10**21),
        ("1E3", 10**6),
        ("12e-3", 12),
        ("1.5Gi", 3 * 2**29 * 1000),
        ("1Ei", 2**60 * 1000),
        ("123456789n", 124),
        ("1u", 1),
        ("0.0001", 1),
        ("9Ei", LARGEST * 1000),
        ("1e999999999999", LARGEST * 1000),
        ("1e-999999999999", 1),
        ("0e999", 0),
    ],
)
def test_a_quantity_is_exact(quantity, milli):
    assert parse_milli(quantity) == milli


@pytest.mark.parametrize(
    "text",
    ["", "m", ".", "1K", "1ki", "1GB", "1 Gi", "1_000", "1e", "1e3m", "0x10", "nan", "٣", "9" * 99],
)
def test_what_is_not_a_quantity_is_refused(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        parse_milli(text)


def test_only_cpu_is_in_millicores():
    given = {"memory": "1500m", "cpu": "1.5", "limits.cpu": "2", "example.test/cpu": "2"}
    assert parse_resources(given) == {
        "cpu": 1500,
        "example.test/cpu": 2,
        "limits.cpu": 2000,
        "memory": 2,
    }


@seeded
@given(st.text("0123456789.+-eEimMKkG n\n_"))
def test_any_text_is_refused_or_fits_a_column(text):
    try:
        amounts = parse_resources({"cpu": text, "memory": text})
    except ValueError as error:
        assert "is not a quantity" in str(error)
    else:
        assert all(abs(amount) <= LARGEST for amount in amounts.values())


@seeded
@given(
    st.decimals(0, 10**6, places=5),
    st.sampled_from([("", 1), ("m", Decimal("0.001")), ("Ki", 1024), ("G", 10**9), ("e2", 100)]),
)
def test_it_agrees_with_decimal_arithmetic(number, unit):
    suffix, factor = unit
    assert parse_milli(f"{number:f}{suffix}") == math.ceil(Fraction(number * factor) * 1000)
