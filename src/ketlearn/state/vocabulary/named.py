"""The states that have names, as chains of any length."""

import re

import numpy as np

from ketlearn.core.errors import InputError
from ketlearn.core.limits import check_qubits
from ketlearn.io.cells import shown
from ketlearn.state.labels import KETS, polarisations
from ketlearn.state.vocabulary.tensors import Tensors

NAMES = "bell (phi+), phi-, psi+, psi- (singlet), ghz, w, cluster, or a product of 0 1 + - +i -i H V D A R L"

_BELL = {"phi+": [1, 0, 0, 1], "phi-": [1, 0, 0, -1], "psi+": [0, 1, 1, 0], "psi-": [0, 1, -1, 0]}
_ALIASES = {"bell": "phi+", "singlet": "psi-"}
_FACTOR = r"[+-]i|[01+\-hvdarl]"
_MAX_NAMED = 10**6  # qubits
# The left end, the tensor [left, spin, right] of every qubit, and the right end. The bond of ghz carries the
# common bit; that of w, whether the 1 has come yet; and that of cluster the last bit, for its CZ.
_FAMILIES = {
    "ghz": ([1, 1], [[[1, 0], [0, 0]], [[0, 0], [0, 1]]], [1, 1]),
    "w": ([1, 0], [[[1, 0], [0, 1]], [[0, 1], [0, 0]]], [0, 1]),
    "cluster": ([1, 0], [[[1, 0], [0, 1]], [[1, 0], [0, -1]]], [1, 1]),
}


def canonical_name(name: str) -> str:
    """Return a state's name in lower case, without spaces, brackets or alias."""
    key = re.sub(r"[\s,_|>⟩]", "", name.lower()).replace("plus", "+").replace("minus", "-")
    return _ALIASES.get(key, key.removeprefix("bell"))


def named_chain(name: str, qubits: int | None = None, *, circular: str = "+i") -> Tensors:
    """Return a named state's tensors, of any norm. cluster has a CZ on each pair of neighbours of |+...+⟩.

    Args:
        name: One of `NAMES`.
        qubits: The size of ghz, w or cluster. Other names have their own.
        circular: "+i" for R = (H + iV)/√2, or "-i".

    Raises:
        InputError: If the name is unknown, or needs a size.
    """
    key = canonical_name(name)
    if key in _BELL:
        return [
            np.eye(2, dtype=complex).reshape(1, 2, 1, 2),
            np.array(_BELL[key], complex).reshape(2, 2, 1, 1),
        ]
    if key in _FAMILIES:
        if qubits is None:
            raise InputError(f"The state {name!r} comes in any size. Give the number of qubits.")
        left, tensor, right = (np.array(part, complex) for part in _FAMILIES[key])
        chain = [tensor[:, :, None]] * check_qubits(qubits, _MAX_NAMED, ".")
        chain[0] = np.tensordot(left[None], chain[0], 1)
        chain[-1] = chain[-1] @ right[:, None]
        return chain
    if not re.fullmatch(f"({_FACTOR})+", key):
        raise InputError(f"Unknown state {shown(name)}. Give {NAMES}.")
    symbols = ["+", "-", "+i", "-i", "0", "1", *polarisations(circular).lower()]
    return [KETS.reshape(6, 1, 2, 1, 1)[symbols.index(factor) % 6] for factor in re.findall(_FACTOR, key)]
