"""Two neighbouring complex numbers in one vector register, for kernels.

The rows of a small matrix are too short for the compiler's own vectoriser, whose set-up costs more
than it saves. Inside a kernel, `load` gives a pair, which takes `+` and `-` with another pair, and `*`
with a pair or, on the right, a number. The Python bodies say what each function means; the rest of the
file tells Numba how to compile them.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from ketlearn.core.arrays import Complexes

Pair: TypeAlias = Complexes
Dot: TypeAlias = complex  # an inner product in the making


def load(matrix: Complexes, row: int, column: int) -> Pair:
    return matrix[row, column : column + 2].copy()


def store(matrix: Complexes, row: int, column: int, pair: Pair) -> None:
    matrix[row, column : column + 2] = pair


def twice(number: float) -> Pair:
    return np.full(2, number, complex)


def conj(pair: Pair) -> Pair:
    return pair.conj()


def reciprocal(pair: Pair) -> Pair:
    return 1 / pair


def dot_start() -> Dot:
    return 0j


def dot_add(dot: Dot, pair: Pair, conjugated: Pair) -> Dot:
    return dot + complex(pair @ conjugated.conj())


def dot_value(dot: Dot) -> complex:
    return dot


class _PairType(types.Type):  # type: ignore[misc]
    pass


_PAIR = _PairType("Pair")
_MATRIX = types.Array(types.complex128, 2, "C")
_VECTOR = ir.VectorType(ir.DoubleType(), 4)
# The products that make the real part, and those that make the imaginary part, are added up only at the end.
_DOT = types.UniTuple(_PAIR, 2)
_FLAGS = ("contract", "reassoc")
_SWAP = [1, 0, 3, 2]
register_model(_PairType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _compiles(function: Any, result: Any, *wanted: Any) -> Callable[[Any], Any]:
    """Make the decorated function of (builder, *values) the code of `function`, for these argument types."""

    @infer_global(function)
    class Template(AbstractTemplate):  # type: ignore[misc]
        def generic(self, given: Any, keywords: Any) -> Any:
            return result(*wanted) if tuple(map(types.unliteral, given)) == wanted else None

    def register(generate: Any) -> Any:
        @lower_builtin(function, *wanted)  # type: ignore[untyped-decorator]
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            if wanted[:1] == (_MATRIX,):
                matrix = context.make_array(_MATRIX)(context, builder, values[0])
                entry = cgutils.get_item_pointer(context, builder, _MATRIX, matrix, values[1:3])
                values = builder.bitcast(entry, _VECTOR.as_pointer()), *values[3:]
            return generate(builder, *values) or context.get_dummy_value()

        return generate

    return register


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), 4)(order))


def _repeat(builder: Any, number: Any) -> Any:
    return _shuffle(builder, _twice(builder, number), [0] * 4)


def _times(builder: Any, first: Any, second: Any) -> Any:
    return builder.fmul(first, second, flags=_FLAGS)


def _product(builder: Any, pair: Any, real: Any, imaginary: Any) -> Any:
    signed = builder.fmul(imaginary, _VECTOR([-1.0, 1.0] * 2), flags=("contract",))
    return _add(builder, _times(builder, pair, real), _times(builder, _shuffle(builder, pair, _SWAP), signed))


@_compiles(load, _PAIR, _MATRIX, types.intp, types.intp)
def _load(builder: Any, address: Any) -> Any:
    return builder.load(address, align=8, typ=_VECTOR)


@_compiles(store, types.none, _MATRIX, types.intp, types.intp, _PAIR)
def _store(builder: Any, address: Any, pair: Any) -> None:
    builder.store(pair, address, align=8)


@_compiles(twice, _PAIR, types.float64)
def _twice(builder: Any, number: Any) -> Any:
    return _shuffle(builder, builder.insert_element(_VECTOR(None), number, ir.IntType(32)(0)), [0, 1, 0, 1])


@_compiles(conj, _PAIR, _PAIR)
def _conj(builder: Any, pair: Any) -> Any:
    return builder.fmul(pair, _VECTOR([1.0, -1.0] * 2), flags=("contract",))


@_compiles(reciprocal, _PAIR, _PAIR)
def _reciprocal(builder: Any, pair: Any) -> Any:
    squares = _times(builder, pair, pair)
    return builder.fdiv(_conj(builder, pair), _add(builder, squares, _shuffle(builder, squares, _SWAP)))


@_compiles(operator.add, _PAIR, _PAIR, _PAIR)
def _add(builder: Any, first: Any, second: Any) -> Any:
    return builder.fadd(first, second, flags=_FLAGS)


@_compiles(operator.sub, _PAIR, _PAIR, _PAIR)
def _subtract(builder: Any, first: Any, second: Any) -> Any:
    return builder.fsub(first, second, flags=_FLAGS)


@_compiles(operator.mul, _PAIR, _PAIR, _PAIR)
def _times_pair(builder: Any, pair: Any, other: Any) -> Any:
    return _product(builder, pair, *(_shuffle(builder, other, [i, i, i + 2, i + 2]) for i in (0, 1)))


@_compiles(operator.mul, _PAIR, _PAIR, types.complex128)
def _times_complex(builder: Any, pair: Any, number: Any) -> Any:
    return _product(builder, pair, *(_repeat(builder, builder.extract_value(number, i)) for i in (0, 1)))


@_compiles(operator.mul, _PAIR, _PAIR, types.float64)
def _times_real(builder: Any, pair: Any, number: Any) -> Any:
    return _times(builder, pair, _repeat(builder, number))


@_compiles(dot_start, _DOT)
def _dot_start(builder: Any) -> Any:
    return cgutils.pack_array(builder, [_VECTOR(None)] * 2)


@_compiles(dot_add, _DOT, _DOT, _PAIR, _PAIR)
def _dot_add(builder: Any, dot: Any, pair: Any, conjugated: Any) -> Any:
    parts = zip(
        cgutils.unpack_tuple(builder, dot), (conjugated, _shuffle(builder, conjugated, _SWAP)), strict=True
    )
    return cgutils.pack_array(
        builder, [_add(builder, part, _times(builder, pair, other)) for part, other in parts]
    )


@_compiles(dot_value, types.complex128, _DOT)
def _dot_value(builder: Any, dot: Any) -> Any:
    straight, crossed = (
        _add(builder, part, _shuffle(builder, part, [2, 3, 0, 1]))
        for part in cgutils.unpack_tuple(builder, dot)
    )
    a, b, c, d = (
        builder.extract_element(part, ir.IntType(32)(i)) for part in (straight, crossed) for i in (0, 1)
    )
    return cgutils.make_anonymous_struct(builder, [builder.fadd(a, b), builder.fsub(d, c)])
