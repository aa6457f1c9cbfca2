"""Checks of the effects that a user gives."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ketlearn.core.arrays import Complexes, as_complexes
from ketlearn.core.density import from_spectrum, is_positive
from ketlearn.core.errors import InputError
from ketlearn.core.limits import dims_of
from ketlearn.state.records import Records

_CHUNK = 2**14  # entries that stay in cache
_ROUNDING = 0.02  # of the identity, as a sum of kets that were written with two or three decimals


def as_effects(effects: ArrayLike) -> Complexes:
    """Return a copy of kets, (K, d), or of positive matrices, (K, d, d)."""
    array = as_complexes(effects, "The effects")
    if array.ndim not in (2, 3) or array.shape[1] != array.shape[-1] or not len(array):
        raise InputError(f"The effects have shape {array.shape}. Give (K, d, d) matrices or (K, d) kets.")
    dims_of(array.shape[1], "Each effect")
    if not (array[0].any() or array.any()):
        raise InputError("The effects are all zero. Give the operators that were measured.")
    if array.ndim == 2:
        return array.copy()
    hermitian, length = np.empty_like(array), _CHUNK // array[0].size + 1
    for first in range(0, len(array), length):
        faulty = _symmetrise(array[first : first + length], hermitian[first : first + length])
        if faulty.any():
            raise InputError(
                f"Effect {first + faulty.argmax()} is not Hermitian and positive, as an effect must be."
            )
    return hermitian


def _symmetrise(effects: Complexes, hermitian: Complexes) -> NDArray[np.bool_]:
    """Write the Hermitian parts, and return which effects are not Hermitian and positive up to rounding."""
    np.conjugate(effects.mT, out=hermitian)
    # A positive matrix is largest on its diagonal.
    slack = 1e-5 * np.abs(effects.diagonal(axis1=1, axis2=2)).max(axis=1) + 1e-300
    skew = (hermitian - effects).reshape(len(effects), -1).view(float)
    faulty = np.abs(skew, out=skew).max(axis=1) > 2 * slack
    hermitian += effects
    hermitian *= 0.5
    if faulty.any() or not is_positive(hermitian, slack[:, None]):
        faulty |= np.linalg.eigvalsh(hermitian)[:, 0] < -slack
    return np.asarray(faulty)


def by_setting(rows: Records) -> tuple[Complexes, Records]:
    """Gather the effects of shots into their settings.

    Args:
        rows: Shots of `effects`, whose `basis` numbers the settings. A setting may be listed again and again.

    Returns:
        The kets or matrices as [setting, outcome, ...], filled out with zeros, and the rows with their places
        in that table. The effects of a setting are mended to sum to I exactly, by S^(-1/2) E S^(-1/2).

    Raises:
        InputError: If the sum S of a setting's effects is no multiple of the identity.
    """
    assert rows.effects is not None
    assert rows.basis is not None
    basis = np.unique(rows.basis, return_inverse=True)[1]
    outcome, settings = np.empty_like(basis), []
    for number, listed in enumerate(np.split(basis.argsort(kind="stable"), np.bincount(basis).cumsum()[:-1])):
        places: dict[bytes, int] = {}
        outcome[listed] = [
            places.setdefault(effect.tobytes(), len(places)) for effect in rows.effects[listed]
        ]
        own = rows.effects[listed[np.unique(outcome[listed], return_index=True)[1]]]
        values, vectors = np.linalg.eigh(own.T @ own.conj() if own.ndim == 2 else own.sum(axis=0))
        if not values[0] > (1 - _ROUNDING) * values[-1]:
            raise InputError(
                f"The effects of setting {number + 1} of {basis.max() + 1} do not sum to the identity: "
                f"the sum has eigenvalues from {values[0]:.3g} to {values[-1]:.3g}. Give every outcome of "
                "each setting, or give exposures to take each effect as watched alone."
            )
        root = from_spectrum(values**-0.5, vectors)
        settings.append(own @ root.T if own.ndim == 2 else root @ own @ root)
    table = np.zeros((len(settings), max(map(len, settings)), *rows.effects.shape[1:]), complex)
    for row, own in zip(table, settings, strict=True):
        row[: len(own)] = own
    return table, replace(rows, effects=None, basis=basis, outcome=outcome)
