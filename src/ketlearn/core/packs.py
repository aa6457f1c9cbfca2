"""A cache line of numbers as one value, for kernels: 8 in double precision, or 16 in single.

LLVM leaves a loop scalar if it reads and writes several parts of one array, so such loops spell out their
vectors. It splits each pack into the registers that the processor has. Packs take +, -, * and /, also with a
number on the right. These functions exist only inside kernels, and their arrays are contiguous.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

Floats = NDArray[Any]  # in single or double precision

_BYTES = 64
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> Floats:
    """Return an empty array that starts on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + _BYTES, np.uint8)
    start = -raw.ctypes.data % _BYTES
    return raw[start : start + size].view(dtype).reshape(shape)


class _Pack(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        super().__init__(f"Pack({dtype})")
        self.dtype, self.count = dtype, 8 * _BYTES // dtype.bitwidth

    @property
    def vector(self) -> Any:
        return ir.VectorType(ir.DoubleType() if self.count == 8 else ir.FloatType(), self.count)


register_model(_Pack)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def _shuffled(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(order))(order))


def _packed(context: Any, builder: Any, value: Any, given: Any, kind: _Pack) -> Any:
    """Return a pack as it is, and a number in every place of one."""
    if isinstance(given, _Pack):
        return value
    number = context.cast(builder, value, given, kind.dtype)
    first = builder.insert_element(kind.vector(None), number, ir.IntType(32)(0))
    return _shuffled(builder, first, first, [0] * kind.count)


def _place(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = signature.args[0]
    start = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
    return builder.bitcast(start, _Pack(array.dtype).vector.as_pointer())


@_intrinsic
def width(_: Any, array: Any) -> Any:
    """Return how many of an array's numbers make a pack."""
    return types.int64(array), lambda *_: ir.IntType(64)(_Pack(array.dtype).count)


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Return the pack that starts at a place of the flattened array."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_place(context, builder, signature, values), align=4)

    return _Pack(array.dtype)(array, types.int64), lower


@_intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Set that pack, to another or to a number."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pack = _packed(context, builder, values[2], value, _Pack(array.dtype))
        builder.store(pack, _place(context, builder, signature, values), align=4)
        return context.get_dummy_value()

    return types.none(array, types.int64, value), lower


@_intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring that pack into the cache. A place past the array's end does no harm."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = builder.bitcast(_place(context, builder, signature, values), cgutils.voidptr_t)
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [place.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [place, word(0), word(2), word(1)])
        return context.get_dummy_value()

    return types.none(array, types.int64), lower


def _reordering(kind: _Pack, order: NDArray[Any]) -> Any:
    pair = types.UniTuple(kind, 2)

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        halves = [_shuffled(builder, values[0], values[1], half) for half in order.reshape(2, -1).tolist()]
        return context.make_tuple(builder, pair, halves)

    return pair(kind, kind), lower


@_intrinsic
def zipped(_: Any, even: Any, odd: Any) -> Any:
    """Return the two packs that take their numbers from these in turn."""
    return _reordering(even, np.arange(2 * even.count).reshape(2, -1).T)


@_intrinsic
def unzipped(_: Any, first: Any, second: Any) -> Any:
    """Invert `zipped`."""
    return _reordering(first, np.arange(2 * first.count).reshape(-1, 2).T)


@_intrinsic
def at_least(_: Any, pack: Any, floor: Any) -> Any:
    """Return a pack with its numbers raised to a floor."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        least = _packed(context, builder, values[1], floor, pack)
        return builder.select(builder.fcmp_ordered(">", values[0], least), values[0], least)

    return pack(pack, floor), lower


def _arithmetic(function: Any, instruction: str) -> None:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        right = _packed(context, builder, values[1], signature.args[1], signature.args[0])
        return getattr(builder, instruction)(values[0], right, flags=["contract"])

    type_callable(function)(lambda _: lambda left, right: left if isinstance(left, _Pack) else None)
    for right in (_Pack, types.Number):
        lower_builtin(function, _Pack, right)(lower)


for _function in (operator.add, operator.sub, operator.mul):
    _arithmetic(_function, f"f{_function.__name__}")
_arithmetic(operator.truediv, "fdiv")
