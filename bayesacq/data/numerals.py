"""Numbers as text: never with an exponent, and with no more digits than are known."""

from dataclasses import dataclass
from decimal import Decimal
from math import floor, isfinite, log10


def numeral(value: float, digits: int = 12) -> str:
    """The value to `digits` significant digits. Twelve hide the error of floating-point sums."""
    return f"{Decimal(f'{value + 0.0:.{digits}g}'):,f}"


def estimate(value: float, error: float = 0.0) -> str:
    """The value to one to three digits, the last at the largest power of ten ≤ 2 × `error`."""
    if not value or not isfinite(value):
        return numeral(value)
    known = _place(value) - _place(2 * error) + 1 if 0 < error < float("inf") else 3
    return numeral(value, min(max(known, 1), 3))


def with_interval(value: float, low: float, high: float) -> tuple[str, ...]:
    """An estimate and its bounds, to the decimal place that shows two digits of their width."""
    if not 0 < high - low < float("inf"):
        return tuple(numeral(own, 4) for own in (value, low, high))
    places = 1 - _place(high - low)
    return tuple(f"{round(own, places) + 0.0:,.{max(places, 0)}f}" for own in (value, low, high))


def told_apart(low: float, high: float) -> tuple[str, str]:
    """Two different numbers, to four digits, or to as many as show two of their difference."""
    digits = _place(max(abs(low), abs(high))) - _place(high - low) + 2
    return numeral(low, max(digits, 4)), numeral(high, max(digits, 4))


def _place(value: float) -> int:
    """The power of ten of the first digit."""
    return floor(log10(abs(value)))


@dataclass(frozen=True)
class Money:
    """Writes sums of money, with a `currency` such as "$" or "CHF" before them."""

    currency: str = ""

    def exact(self, amount: float) -> str:
        """A price or a budget: to the cent, or to four digits if that is finer."""
        digits = _place(amount) + 3 if amount and isfinite(amount) else 0
        return self._with_currency(numeral(amount, min(max(digits, 4), 15)))

    def about(self, amount: float, error: float = 0.0) -> str:
        """An uncertain amount, rounded as `estimate` rounds it."""
        return self._with_currency(estimate(amount, error))

    def _with_currency(self, text: str) -> str:
        if not self.currency:
            return text
        sign, digits = "-" * text.startswith("-"), text.removeprefix("-")
        space = "\N{NO-BREAK SPACE}" * self.currency[-1].isalpha()
        cents = "0" * (len(digits.partition(".")[2]) == 1)
        return f"{sign}{self.currency}{space}{digits}{cents}"


def remainder(amount: float, scale: float) -> float:
    """A difference of amounts, clipped at zero and rounded at the ninth digit of `scale`."""
    return max(round(float(amount), 8 - _place(scale or 1)), 0.0)
