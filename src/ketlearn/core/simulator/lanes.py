"""Four doubles in one vector register, for kernels.

The compiler does not vectorise a butterfly whose strides and signs are known only at run time, so the
simulator spells out its vector operations. These functions exist only inside kernels.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES, _INDEX, _REAL = _LanesType("Lanes"), types.int64, types.float64
_VECTOR = ir.VectorType(ir.DoubleType(), 4)
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _code(signature: Any, generate: Callable[..., Any]) -> Any:
    """Return an intrinsic whose code is `generate(builder, *values)`, with arrays as their pointers."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        plain = [
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, values, strict=True)
        ]
        result = generate(builder, *plain)
        return context.get_dummy_value() if signature.return_type is types.none else result

    return signature, lower


def _at(builder: Any, data: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), 4), order))


def _fused(builder: Any, *values: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.fmuladd.v4f64"), values)


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Return array[index : index + 4], of a contiguous array."""
    return _code(_LANES(array, _INDEX), lambda b, data, i: b.load(_at(b, data, i), align=8))


@_intrinsic
def store(_: Any, array: Any, index: Any, x: Any) -> Any:
    """Set array[index : index + 4]."""
    return _code(
        types.none(array, _INDEX, _LANES), lambda b, data, i, x: b.store(x, _at(b, data, i), align=8)
    )


@_intrinsic
def spread(_: Any, number: Any) -> Any:
    """Return a number in every lane."""
    first = ir.IntType(32)(0)
    return _code(_LANES(_REAL), lambda b, x: _shuffled(b, b.insert_element(_VECTOR(None), x, first), [0] * 4))


@_intrinsic
def times(_: Any, x: Any, y: Any) -> Any:
    """Return x * y."""
    return _code(_LANES(_LANES, _LANES), lambda b, x, y: b.fmul(x, y))


@_intrinsic
def plus(_: Any, x: Any, y: Any, z: Any) -> Any:
    """Return x + y * z."""
    return _code(_LANES(_LANES, _LANES, _LANES), lambda b, x, y, z: _fused(b, y, z, x))


@_intrinsic
def minus(_: Any, x: Any, y: Any, z: Any) -> Any:
    """Return x - y * z."""
    return _code(_LANES(_LANES, _LANES, _LANES), lambda b, x, y, z: _fused(b, b.fneg(y), z, x))


@_intrinsic
def flip0(_: Any, x: Any) -> Any:
    """Exchange the lanes that differ in bit 0."""
    return _code(_LANES(_LANES), lambda b, x: _shuffled(b, x, [1, 0, 3, 2]))


@_intrinsic
def flip1(_: Any, x: Any) -> Any:
    """Exchange the lanes that differ in bit 1."""
    return _code(_LANES(_LANES), lambda b, x: _shuffled(b, x, [2, 3, 0, 1]))


@_intrinsic
def total(_: Any, x: Any) -> Any:
    """Return the sum of the lanes."""

    def generate(builder: Any, x: Any) -> Any:
        for order in ([2, 3, 0, 1], [1, 0, 3, 2]):
            x = builder.fadd(x, _shuffled(builder, x, order))
        return builder.extract_element(x, ir.IntType(32)(0))

    return _code(_REAL(_LANES), generate)


@_intrinsic
def odd(_: Any, bits: Any) -> Any:
    """Return 4, the offset of a second vector, if an odd number of bits are set, and otherwise 0."""
    return _code(_INDEX(_INDEX), lambda b, x: b.and_(b.shl(b.ctpop(x), x.type(2)), x.type(4)))
