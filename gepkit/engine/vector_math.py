"""Elementary functions that vectorise, under the names that `math` gives them.

Numba's wheels call the system's maths library once per element. Each function here is instead a
branch-free range reduction and a polynomial, accurate to a few units in the last place, in the
precision of its argument. They run only in compiled code.

`sin`, `cos` and `tan` are accurate only up to `max_angle`; `kernels` recomputes the rows beyond it.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from gepkit.engine.intrinsics import (
    cast_from_bits,
    cast_to_bits,
    evaluate_polynomial,
    has_fma,
    multiply_add,
)
from gepkit.engine.jit import compile_inline

_PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494")
_LN2 = Fraction("0.693147180559945309417232121458176568075500134360255254120680")
_TAYLOR_TERMS = 22
# Exact in both precisions, and too narrow to widen either.
_ZERO, _HALF, _ONE, _TWO = np.float32(0), np.float32(0.5), np.float32(1), np.float32(2)
_INF, _NAN = np.float32(np.inf), np.float32(np.nan)


class _FloatFormat(NamedTuple):
    """The constants of one floating-point format. Series list their highest power first."""

    mantissa_bits: int
    sign_bit: int
    bias: Any
    rounding_offset: Any
    """Adding this rounds a number to an integer, and leaves that in the mantissa's low bits."""
    smallest_normal: Any
    max_exponent: Any
    """Beyond this, `exp` is zero or infinite."""
    moderate_exponent: Any
    """Up to this, `exp` is a normal number."""
    max_angle: Any
    pi: tuple[Any, ...]
    """Three parts whose sum is far more precise than one number can be."""
    ln2: tuple[Any, ...]
    sqrt_half: Any
    expm1_series: tuple[Any, ...]
    sin_series: tuple[Any, ...]
    atanh_series: tuple[Any, ...]
    atan_series: tuple[Any, ...]


def _make_format(real: Any, max_angle: float) -> _FloatFormat:
    def split_constant(exact: Fraction, count: int) -> tuple[Any, ...]:
        leading = real(float(exact))
        remainder = exact - Fraction(float(leading))
        return (leading, *split_constant(remainder, count - 1)) if count else ()

    def make_series(term: Callable[[int], float], low: float, high: float) -> tuple[Any, ...]:
        taylor = np.array([term(k) for k in range(_TAYLOR_TERMS)])
        return tuple(map(real, _economise_series(taylor, low, high, float(info.eps))))[::-1]

    info = np.finfo(real)
    return _FloatFormat(
        mantissa_bits=int(info.nmant),
        sign_bit=int(info.bits) - 1,
        bias=real(info.maxexp - 1),
        rounding_offset=real(1.5 * 2.0**info.nmant),
        smallest_normal=info.smallest_normal,
        max_exponent=real(1 - math.log(info.smallest_subnormal)),
        moderate_exponent=real(-1 - math.log(info.smallest_normal)),
        max_angle=real(max_angle),
        pi=split_constant(_PI, 3),
        ln2=split_constant(_LN2, 2),
        sqrt_half=real(math.sqrt(0.5)),
        expm1_series=make_series(lambda k: 1 / math.factorial(k + 1), -0.35, 0.35),
        sin_series=make_series(lambda k: (-1) ** k / math.factorial(2 * k + 1), 0, 2.6),
        atanh_series=make_series(lambda k: 2 / (2 * k + 1), 0, 0.03),
        atan_series=make_series(lambda k: (-1) ** k / (2 * k + 1), 0, 0.172),
    )


def _economise_series(coefficients: Any, low: float, high: float, tolerance: float) -> Any:
    """Shorten a series on an interval, by Chebyshev economisation.

    The constant term stays, so that the function keeps its exact value at zero.
    """
    while True:
        degree = len(coefficients) - 2
        if abs(coefficients[-1]) * max(-low, high) * 2 * ((high - low) / 4) ** degree > tolerance:
            return coefficients
        roots = (low + high + (high - low) * np.cos(np.pi * (np.arange(degree) + 0.5) / degree)) / 2
        coefficients = (coefficients - coefficients[-1] * np.r_[0, np.poly(roots)[::-1]])[:-1]


_FORMATS = {32: _make_format(np.float32, 5e4), 64: _make_format(np.float64, 1e12)}


def get_max_angle(dtype: np.dtype[Any]) -> Any:
    """Return the largest argument that the periodic functions here can reduce."""
    return _FORMATS[8 * dtype.itemsize].max_angle


def _get_format(x: Any) -> _FloatFormat:
    return _FORMATS[8 * x.itemsize]


def _overload_get_format(x: Any) -> Any:
    constants = _FORMATS[x.bitwidth]
    return lambda x: constants


overload(_get_format, jit_options={"forceinline": True}, strict=False)(_overload_get_format)


@compile_inline
def _make_power_of_two(exponent: Any) -> Any:
    spec = _get_format(exponent)
    biased = cast_to_bits(exponent + (spec.rounding_offset + spec.bias))
    return cast_from_bits(biased << spec.mantissa_bits, exponent)


@compile_inline
def _split_mantissa(x: Any) -> tuple[Any, Any]:
    """Return two numbers that sum to `x`, each with half of its mantissa's bits."""
    low_bit_count = _get_format(x).mantissa_bits // 2 + 1
    high = cast_from_bits(cast_to_bits(x) >> low_bit_count << low_bit_count, x)
    return high, x - high


@compile_inline
def _subtract_product(x: Any, a: Any, b: Any) -> Any:
    """Compute `x - a*b` without rounding the product, since range reduction cancels most of it."""
    if has_fma():
        return multiply_add(a, -b, x)
    # Dekker's product recovers the rounding error.
    a_high, a_low = _split_mantissa(a)
    b_high, b_low = _split_mantissa(b)
    error = a_high * b_high - a * b + a_high * b_low + a_low * b_high + a_low * b_low
    return x - a * b - error


@compile_inline
def _split_exp(x: Any) -> tuple[Any, Any]:
    """Return k and e such that exp(x) = 2**k * (1 + e)."""
    spec = _get_format(x)
    k = multiply_add(x, _ONE / spec.ln2[0], spec.rounding_offset) - spec.rounding_offset
    remainder = multiply_add(k, -spec.ln2[1], _subtract_product(x, k, spec.ln2[0]))
    return k, remainder * evaluate_polynomial(remainder, spec.expm1_series)


@compile_inline
def _compute_moderate_exp(_: Any, x: Any) -> Any:
    k, excess = _split_exp(x)
    return multiply_add(excess, _make_power_of_two(k), _make_power_of_two(k))


@compile_inline
def exp(x: Any) -> Any:
    limit = _get_format(x).max_exponent
    x = limit if x > limit else x
    k, excess = _split_exp(-limit if x < -limit else x)
    # In two steps, so that results overflow and underflow as the exact ones do.
    half = np.rint(k * _HALF)
    scale = _make_power_of_two(half)
    return multiply_add(excess, scale, scale) * _make_power_of_two(k - half)


@compile_inline
def tanh(x: Any) -> Any:
    doubled = _TWO * abs(x)
    k, excess = _split_exp(np.float32(40) if doubled > np.float32(40) else doubled)
    expm1 = multiply_add(excess, _make_power_of_two(k), _make_power_of_two(k) - _ONE)
    return math.copysign(expm1 / (expm1 + _TWO), x)


@compile_inline
def _compute_shifted_log(x: Any, shift: Any) -> Any:
    """Compute log(x / 2**shift) for a positive normal number."""
    spec = _get_format(x)
    # Split x into 2**k * m, with m between sqrt(1/2) and sqrt(2).
    bits, offset = cast_to_bits(x), spec.rounding_offset
    k = cast_to_bits(cast_from_bits(bits - cast_to_bits(spec.sqrt_half), x)) >> spec.mantissa_bits
    m = cast_from_bits(bits - (k << spec.mantissa_bits), x)
    exponent = cast_from_bits(cast_to_bits(offset) + k, x) - (offset + shift)
    s = (m - _ONE) / (m + _ONE)
    return multiply_add(exponent, spec.ln2[0], s * evaluate_polynomial(s * s, spec.atanh_series))


@compile_inline
def _compute_normal_log(_: Any, x: Any) -> Any:
    return _compute_shifted_log(x, _ZERO)


@compile_inline
def log(x: Any) -> Any:
    subnormal = x < _get_format(x).smallest_normal
    normal = x * np.float32(2.0**64) if subnormal else x
    result = _compute_shifted_log(normal, np.float32(64) if subnormal else _ZERO) if x < _INF else x
    return result if x > _ZERO else (-_INF if x == _ZERO else _NAN)


@compile_inline
def _compute_reduced_sine(x: Any, half_turns: Any, rounded_turns: Any) -> Any:
    """Compute sin(x - half_turns*pi), negated if the lowest bit of `rounded_turns` is set."""
    spec = _get_format(x)
    remainder = x
    for part in spec.pi:
        remainder = _subtract_product(remainder, half_turns, part)
    sine = remainder * evaluate_polynomial(remainder * remainder, spec.sin_series)
    odd = cast_to_bits(rounded_turns) << spec.sign_bit
    return cast_from_bits(cast_to_bits(sine) ^ odd, x)


@compile_inline
def sin(x: Any) -> Any:
    spec = _get_format(x)
    rounded = multiply_add(x, _ONE / spec.pi[0], spec.rounding_offset)
    return _compute_reduced_sine(x, rounded - spec.rounding_offset, rounded)


@compile_inline
def cos(x: Any) -> Any:
    spec = _get_format(x)
    rounded = multiply_add(x, _ONE / spec.pi[0], _HALF) + spec.rounding_offset
    return _compute_reduced_sine(x, rounded - spec.rounding_offset - _HALF, rounded)


@compile_inline
def tan(x: Any) -> Any:
    return sin(x) / cos(x)


@compile_inline
def _compute_angle(opposite: Any, adjacent: Any) -> Any:
    """Compute atan(opposite/adjacent) for two numbers that are not negative."""
    spec = _get_format(opposite)
    tan_eighth_turn = _TWO * spec.sqrt_half - _ONE
    is_small = opposite <= tan_eighth_turn * adjacent
    is_large = adjacent <= tan_eighth_turn * opposite
    numerator = opposite if is_small else (-adjacent if is_large else opposite - adjacent)
    denominator = adjacent if is_small else (opposite if is_large else opposite + adjacent)
    half_turns = _ZERO if is_small else (_HALF if is_large else _HALF * _HALF)
    t = numerator / denominator
    return multiply_add(t, evaluate_polynomial(t * t, spec.atan_series), half_turns * spec.pi[0])


@compile_inline
def atan(x: Any) -> Any:
    return math.copysign(_compute_angle(abs(x), _ONE), x)


@compile_inline
def asin(x: Any) -> Any:
    return math.copysign(_compute_angle(abs(x), math.sqrt((_ONE - x) * (_ONE + x))), x)


@compile_inline
def acos(x: Any) -> Any:
    return _TWO * _compute_angle(math.sqrt(_ONE - x), math.sqrt(_ONE + x))


@compile_inline
def pow(base: Any, exponent: Any) -> Any:
    if _get_format(base).mantissa_bits > 23:
        return base**exponent  # The logarithm would need more than double precision.
    unchanged = exponent == _ZERO or abs(base) == _ONE
    size = _ONE if unchanged else np.float32(exp(exponent * log(np.float64(abs(base)))))
    is_integer = np.floor(exponent) == exponent
    odd = is_integer and np.floor(exponent * _HALF) != exponent * _HALF
    undefined = -_INF < base < _ZERO and not is_integer
    return _NAN if undefined else (math.copysign(size, base) if odd else size)


@compile_inline
def is_bounded(values: Any, count: int, limit: Any) -> Any:
    """Return whether all magnitudes are at most `limit`. Integer comparisons vectorise best."""
    largest = cast_to_bits(limit)
    for row in range(count):
        largest = max(largest, cast_to_bits(abs(values[row])))
    return largest == cast_to_bits(limit)


@compile_inline
def _is_moderate_block(values: Any, count: int) -> Any:
    return is_bounded(values, count, _get_format(values[0]).moderate_exponent)


@compile_inline
def _is_normal_block(values: Any, count: int) -> Any:
    lowest = highest = cast_to_bits(values[0])
    for row in range(count):
        bits = cast_to_bits(values[row])
        lowest, highest = min(lowest, bits), max(highest, bits)
    first = values[0]
    is_positive_normal = cast_from_bits(lowest, first) >= _get_format(first).smallest_normal
    return is_positive_normal and cast_from_bits(highest, first) < _INF


FAST_PATHS: dict[str, Any] = {
    "exp": (_is_moderate_block, _compute_moderate_exp),
    "log": (_is_normal_block, _compute_normal_log),
}
"""For a built-in whose special cases are half its cost: a test that a block has none, and the
scalar function for such a block. The results are bitwise identical."""
