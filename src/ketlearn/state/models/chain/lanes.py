"""Sixteen single-precision numbers in one vector. These functions exist only inside kernels.

The compiler does not keep the sums of a small matrix product in registers when its sizes are known only at
run time, so the kernels spell out their vectors. A narrower processor splits each one.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 16


class _SinglesType(types.Type):  # type: ignore[misc]
    pass


_SINGLES, _INDEX = _SinglesType("Singles"), types.int64
_VECTOR, _WORD = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic
register_model(_SinglesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _entry(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return the address of array[index], for the first two arguments."""
    return builder.gep(context.make_array(signature.args[0])(context, builder, values[0]).data, [values[1]])


@_intrinsic
def zeros(_: Any) -> Any:
    """Return zero in every lane."""
    return _SINGLES(), lambda *_: _VECTOR(None)


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Return array.flat[index : index + 16], of a contiguous array."""

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(builder.bitcast(_entry(context, builder, *call), _VECTOR.as_pointer()), align=4)

    return _SINGLES(array, _INDEX), generate


@_intrinsic
def store(_: Any, array: Any, index: Any, x: Any) -> Any:
    """Set array.flat[index : index + 16]."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = builder.bitcast(_entry(context, builder, signature, values), _VECTOR.as_pointer())
        builder.store(values[2], place, align=4)
        return context.get_dummy_value()

    return types.none(array, _INDEX, _SINGLES), generate


@_intrinsic
def add_scaled(_: Any, array: Any, index: Any, x: Any, total: Any) -> Any:
    """Return array.flat[index] * x + total."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        number = builder.load(_entry(context, builder, signature, values))
        first = builder.insert_element(_VECTOR(None), number, _WORD(0))
        spread = builder.shuffle_vector(first, first, ir.VectorType(_WORD, LANES)(None))
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        fused = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
        return builder.call(fused, [spread, values[2], values[3]])

    return _SINGLES(array, _INDEX, _SINGLES, _SINGLES), generate


@_intrinsic
def norm(_: Any, x: Any) -> Any:
    """Return the sum of the squares of the lanes."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        x = builder.fmul(values[0], values[0])
        for bit in (8, 4, 2, 1):
            partners = ir.VectorType(_WORD, LANES)([lane ^ bit for lane in range(LANES)])
            x = builder.fadd(x, builder.shuffle_vector(x, x, partners))
        return builder.extract_element(x, _WORD(0))

    return types.float32(_SINGLES), generate
