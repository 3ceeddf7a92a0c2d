"""The constants that laws tend to contain, with their prior probabilities."""

import math
from fractions import Fraction
from itertools import product
from typing import NamedTuple

import numpy as np


class SimpleNumber(NamedTuple):
    """A fraction times a power of pi."""

    fraction: Fraction
    pi_power: int
    nats: float
    """The negative log-probability that a constant of a law is this one."""

    @property
    def value(self) -> float:
        return self.fraction.numerator * math.pi**self.pi_power / self.fraction.denominator


def _compute_nats(fraction: Fraction) -> float:
    numerator, denominator = fraction.as_integer_ratio()
    penalty = 0 if 10**6 % denominator == 0 else 1 if denominator in (3, 6, 12) else 2.5
    return 1.6 + 1.5 * math.log(numerator * denominator) + penalty


def _list_numbers() -> list[SimpleNumber]:
    small = {Fraction(p, q) for p, q in product(range(1, 13), (1, 2, 4, 5, 8, 10))}
    small |= {Fraction(p, 3) for p in (2, 4, 5)}
    integers = {Fraction(n) ** side for n in range(1, 101) for side in (1, -1)}
    numbers = [SimpleNumber(fraction, 0, _compute_nats(fraction)) for fraction in small | integers]
    for digit, power in product(range(1, 10), range(-6, 7)):
        numbers.append(SimpleNumber(digit * Fraction(10) ** power, 0, 5 + abs(power) / 2))
    for p, q, power in product((1, 2, 3, 4, 8), (1, 2, 3, 4, 6, 8), (-2, -1, 1, 2)):
        numbers.append(
            SimpleNumber(Fraction(p, q), power, _compute_nats(Fraction(p, q)) + abs(power))
        )
    return sorted(numbers, key=lambda number: -number.nats)


_NUMBERS = sorted({n.value: n for n in _list_numbers()}.values(), key=lambda number: number.value)
_VALUES = np.array([number.value for number in _NUMBERS])


def find_simple_numbers(magnitude: float, distance: float) -> list[SimpleNumber]:
    """List the positive simple numbers within a distance of another."""
    start, stop = _VALUES.searchsorted([magnitude - distance, magnitude + distance])
    return _NUMBERS[start:stop]


def match_simple_number(number: float) -> SimpleNumber | None:
    """Return the simple number that a magnitude is, up to rounding."""
    return next(iter(find_simple_numbers(abs(number), 1e-15 * abs(number))), None)
