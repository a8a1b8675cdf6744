"""Branch-free arithmetic for compiled loops. A call into libm would stop them from vectorising."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from lipcli.core.jit import inlined

SINE_ERROR = 1e-13
"""Absolute error of `double_angle`, apart from the rounding of its argument."""

_SINE = tuple((-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(10))
_COSINE = tuple((-1) ** k * math.pi ** (2 * k) / math.factorial(2 * k) for k in range(10))


def _fused(builder: Any, a: Any, b: Any, c: Any) -> Any:
    kind = a.type
    name = f"v{kind.count}f64" if isinstance(kind, ir.VectorType) else kind.intrinsic_name
    function = builder.module.declare_intrinsic(f"llvm.fma.{name}", fnty=ir.FunctionType(kind, [kind] * 3))
    return builder.call(function, [a, b, c])


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c with one rounding."""
    return a(a, a, a), lambda context, builder, signature, values: _fused(builder, *values)


@intrinsic
def polynomial(_: Any, x: Any, coefficients: Any) -> Any:
    """Horner's rule in the precision of x, for a tuple of coefficients from degree 0 up."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        terms = [
            context.cast(builder, builder.extract_value(values[1], k), coefficients.dtype, x)
            for k in range(coefficients.count)
        ]
        total = terms.pop()
        while terms:
            total = _fused(builder, total, values[0], terms.pop())
        return total

    return x(x, coefficients), emit


@intrinsic
def add_moments(_: Any, table: Any, start: Any, real: Any, imaginary: Any, t: Any) -> Any:
    """table[start:start + 8] += (real, imaginary) ⊗ (1, t, t², t³), as one vector operation."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector, lanes = ir.VectorType(ir.DoubleType(), 8), ir.VectorType(ir.IntType(32), 8)

        def alternate(even: Any, odd: Any) -> Any:
            pair = builder.insert_element(vector(ir.Undefined), even, ir.IntType(32)(0))
            pair = builder.insert_element(pair, odd, ir.IntType(32)(1))
            return builder.shuffle_vector(pair, pair, lanes([0, 1] * 4))

        def in_lanes(factor: Any, mask: list[float]) -> Any:
            return _fused(builder, factor, vector(mask), vector([1 - lane for lane in mask]))

        offset = alternate(values[4], values[4])
        odd = in_lanes(offset, [0.0, 0.0, 1.0, 1.0] * 2)
        high = in_lanes(builder.fmul(offset, offset), [0.0] * 4 + [1.0] * 4)
        data = context.make_array(table)(context, builder, values[0]).data
        row = builder.bitcast(builder.gep(data, [values[1]]), vector.as_pointer())
        strength = builder.fmul(alternate(values[2], values[3]), odd)
        builder.store(_fused(builder, strength, high, builder.load(row, align=8, typ=vector)), row, align=8)

    return types.void(table, types.intp, types.float64, types.float64, types.float64), emit


@inlined
def double_angle(half_turns: float) -> tuple[float, float]:
    """(cos 2θ, sin 2θ) for θ = π·half_turns."""
    reduced = half_turns - np.rint(half_turns)
    square = reduced * reduced
    sine = reduced * polynomial(square, _SINE)
    twice = sine + sine
    return fma(-twice, sine, 1.0), twice * polynomial(square, _COSINE)
