import pytest

from bayesacq.data.numerals import Money, estimate, numeral, remainder, told_apart


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.1 + 0.2, "0.3"), (-0.0, "0"), (2.5e-9, "0.0000000025"), (1e23, "100" + ",000" * 7)],
)
def test_a_number_is_written_in_full(value, text):
    assert numeral(value) == text


@pytest.mark.parametrize(
    ("error", "text"),
    [(0, "12,300"), (float("nan"), "12,300"), (80, "12,300"), (700, "12,000"), (1e6, "10,000")],
)
def test_an_estimate_keeps_the_digits_that_its_error_allows(error, text):
    assert estimate(12_345.6, error) == text


def test_close_values_are_told_apart():
    assert told_apart(101_325.012, 101_325.391) == ("101,325.01", "101,325.39")
    assert told_apart(1.23456, 78.9012) == ("1.235", "78.9")


def test_prices_keep_their_cents_and_their_currency():
    assert Money("$").exact(1_234_567.5) == "$1,234,567.50"
    assert Money("€").exact(-0.00125) == "-€0.00125"
    assert Money("CHF").exact(40).split() == ["CHF", "40"]
    assert remainder(0.1 * 3 - 0.3, 0.3) == remainder(-2, 5) == 0
