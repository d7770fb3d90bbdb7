"""`exp` and `log` on whole vectors, to a few units in the last place. The C library works lane by lane."""

import math
import struct
from collections.abc import Sequence
from typing import Any

from sbml_infer.engines.batch.ir import Operand, Value

_LN2_HIGH = 0.693145751953125  # has few bits, so its multiples are exact
_LN2_LOW = 1.4286068203094173e-06
_ROUNDER = 1.5 * 2**52  # adding it leaves a whole number in the low bits


def _bits(x: float) -> int:
    return int(struct.unpack("<q", struct.pack("<d", x))[0])


def polynomial(x: Any, coefficients: Sequence[Operand]) -> Any:
    """By Estrin's scheme, whose chain of dependent operations is short."""
    terms = list(coefficients)
    while len(terms) > 1:
        terms = [
            x * terms[i + 1] + terms[i] if i + 1 < len(terms) else terms[i] for i in range(0, len(terms), 2)
        ]
        x = x * x
    return terms[0]


def exp(x: Value) -> Value:
    code = x.code
    shifted = x * (1 / math.log(2)) + _ROUNDER
    power = shifted - _ROUNDER
    rest = x - power * _LN2_HIGH - power * _LN2_LOW
    scale = ((shifted.cast("bitcast", code.BITS) + 1023) << 52).cast("bitcast", code.VECTOR)
    result = polynomial(rest, [1 / math.factorial(k) for k in range(13)]) * scale
    return code.where(x < -708.0, 0.0, code.where(x > 709.0, math.inf, result))


def log(x: Value) -> Value:
    code = x.code
    # x = 2^power * m, with m between sqrt(1/2) and sqrt(2)
    bits = x.cast("bitcast", code.BITS) + (_bits(1.0) - _bits(math.sqrt(0.5)))
    power = ((bits >> 52) | _bits(2.0**52)).cast("bitcast", code.VECTOR) - (2.0**52 + 1023)
    m = ((bits & (2**52 - 1)) + _bits(math.sqrt(0.5))).cast("bitcast", code.VECTOR)
    s = (m - 1.0) / (m + 1.0)
    result = s * polynomial(s * s, [2 / (2 * k + 1) for k in range(10)]) + power * math.log(2)
    too_small = code.where(x < 0.0, math.nan, -math.inf)
    return code.where(x < 2.3e-308, too_small, code.where(x < math.inf, result, x))


def rough_log2(x: Value) -> Value:
    """Exact at powers of 2 and straight in between: enough for step sizes, at a tenth of the cost."""
    code = x.code
    high = (x.cast("bitcast", code.BITS) >> 32) | _bits(2.0**52)
    return (high.cast("bitcast", code.VECTOR) - (2.0**52 + 1023 * 2**20)) * 2.0**-20


def rough_exp2(x: Value) -> Value:
    """The inverse of `rough_log2`."""
    code = x.code
    return ((x * 2.0**20 + (2.0**52 + 1023 * 2**20)).cast("bitcast", code.BITS) << 32).cast(
        "bitcast", code.VECTOR
    )
