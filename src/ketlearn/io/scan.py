"""Kernels for large, regular tables. A cell is a span of bytes: `spans[cell]` is its start and its end.

They give up on whatever is unusual, and leave it to the plain Python in `cells` and `tables`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ketlearn.core.arrays import Integers, Reals
from ketlearn.core.jit import kernel

_NEWLINE, _SPACE, _QUOTE, _HASH, _PLUS, _MINUS, _ZERO, _NINE, _E = b'\n "#+-09e'
_TENS = np.array([float(10**power) for power in range(23)])
_FIVES = np.array([5**power for power in range(23)])


@kernel
def split(data: NDArray[np.uint8], separator: int, spans: NDArray[np.uint32]) -> int:
    """Fill spans[column, row] and return the number of rows, or -1 if a line is not a plain, full row."""
    width = len(spans)
    row = column = start = 0
    quoted = False
    for at in range(len(data)):
        byte = data[at]
        if byte in (separator, _NEWLINE):
            if quoted or (separator == _SPACE and at == start and byte == _SPACE):
                return -1
            if column < width:
                spans[column, row, 0], spans[column, row, 1] = start, at
            elif at > start:
                return -1
            if byte == separator:
                column += 1
            elif column or at > start:
                if column < width - 1:
                    return -1
                row, column = row + 1, 0
            start = at + 1
        elif byte <= _HASH:
            if byte == _QUOTE:
                quoted = not quoted
            elif byte == _HASH and not column:
                return -1
    return row


@kernel
def intern(
    data: NDArray[np.uint8], spans: NDArray[np.uint32], slots: NDArray[np.uint32]
) -> tuple[Integers, Integers]:
    """Number the distinct cells as they appear. Return each cell's number, and each number's first cell.

    `slots` is an empty hash table, with a power of two of entries, and more of them than there are cells.
    """
    codes, firsts = np.empty(len(spans), np.int64), np.empty(len(spans), np.int64)
    one, mask, found = np.uint64(1), np.uint64(len(slots) - 1), 0
    for cell in range(len(spans)):
        start, end = np.uint64(spans[cell, 0]), np.uint64(spans[cell, 1])
        slot = np.uint64(0)
        for place in range(start, end):
            slot = (slot + data[place]) * np.uint64(0x9E3779B97F4A7C15)
        slot = (slot >> np.uint64(32)) & mask
        while slots[slot]:
            first = np.uint64(firsts[slots[slot] - one])
            other, at = np.uint64(spans[first, 0]), start
            if spans[first, 1] - other == end - start:
                while at < end and data[at] == data[other]:
                    at, other = at + one, other + one
                if at == end:
                    break
            slot = (slot + one) & mask
        if not slots[slot]:
            firsts[found] = cell
            found += 1
            slots[slot] = found
        codes[cell] = slots[slot] - one
    return codes, firsts[:found]


@kernel
def spell(data: NDArray[np.uint8], spans: NDArray[np.uint32], digits: Integers, length: int) -> Integers:
    """Return the number that each cell spells in `length` of digits[byte], or nothing if one does not."""
    numbers, base = np.empty(len(spans), np.int64), digits.max() + 1
    for cell in range(len(spans)):
        start, number, faults = spans[cell, 0], 0, 0
        if spans[cell, 1] - start != length:
            return numbers[:0]
        for place in range(length):
            digit = digits[data[np.uint64(start + place)]]
            number, faults = base * number + digit, faults | digit
        if faults < 0:
            return numbers[:0]
        numbers[cell] = number
    return numbers


@kernel
def decimals(data: NDArray[np.uint8], spans: NDArray[np.uint32], mark: int) -> Reals:
    """Return exactly what `float` would for unsigned numbers with this decimal mark, and NaN for the rest."""
    values, one = np.empty(len(spans)), np.uint64(1)
    for cell in range(len(spans)):
        values[cell] = np.nan
        at, end = np.uint64(spans[cell, 0]), np.uint64(spans[cell, 1])
        while at < end and data[at] == _SPACE:
            at += one
        if end - at > 2 and data[at] == _QUOTE and data[end - one] == _QUOTE:
            at, end = at + one, end - one
        mantissa = digits = 0
        point = -1
        while at < end:
            if _ZERO <= data[at] <= _NINE and mantissa < 9 * 10**17:
                mantissa, digits = 10 * mantissa + (data[at] - _ZERO), digits + 1
            elif data[at] == mark and point < 0:
                point = digits
            else:
                break
            at += one
        places = 0 if point < 0 else digits - point
        if end - at == 4 and data[at] | 32 == _E:
            sign, tens, units = data[at + one], data[end - one - one] - _ZERO, data[end - one] - _ZERO
            if (sign in (_PLUS, _MINUS)) and 0 <= tens <= 9 and 0 <= units <= 9:
                places, at = places + (10 * tens + units) * (1 if sign == _MINUS else -1), end
        if at < end or not digits or abs(places) > 22:
            continue
        if mantissa < 2**53:  # both operands are exact, so the one rounding is the right one
            values[cell] = mantissa / _TENS[places] if places >= 0 else mantissa * _TENS[-places]
        elif places >= 0:  # long division to 55 bits or more, with the last bit marking a remainder
            fives = _FIVES[places]
            quotient, rest = divmod(mantissa, fives)
            while quotient < 2**54:
                more, rest = divmod(rest << 8, fives)
                quotient, places = (quotient << 8) + more, places + 8
            values[cell] = math.ldexp(float(quotient | (rest > 0)), -places)
    return values
