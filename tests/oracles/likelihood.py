"""The likelihood, with every effect written out."""

import numpy as np

from tests.oracles import dense


def chances(rho, effects):
    return np.einsum("kij,ji->k", effects, rho).real


def gap(rho, effects, observed):
    """The certificate of counts with one free intensity. Exposures are folded into the effects."""
    values, vectors = np.linalg.eigh(effects.sum(axis=0))
    whitening, seen = vectors / np.sqrt(values), observed > 0
    means = chances(rho, effects)
    ratio = np.tensordot(observed[seen] / means[seen], effects[seen], 1) * means.sum() / observed.sum()
    return observed.sum() * (np.linalg.eigvalsh(whitening.conj().T @ ratio @ whitening)[-1] - 1)


def maximum(effects, observed, accidentals=0, steps=30_000):
    """The fixed point of X -> M X M†, with M halfway from I to G^-1 R."""
    inverse, identity = np.linalg.inv(effects.sum(axis=0)), np.eye(effects.shape[1])
    matrix = identity * observed.sum() / np.einsum("kii", effects).real.sum()
    for _ in range(steps):
        ratio = np.tensordot(observed / (chances(matrix, effects) + accidentals), effects, 1)
        move = (identity + inverse @ ratio) / 2
        matrix = move @ matrix @ move.conj().T
    return matrix / np.trace(matrix).real


def ideal_widths(rho, shots, gradients):
    """The widths of 95% intervals at the Cramér-Rao bound, from every Pauli basis."""
    qubits = len(rho).bit_length() - 1
    effects = dense.effects(dense.words("XYZ", qubits)).reshape(-1, rho.size)
    effects = effects.real + effects.imag  # an isometry on Hermitian matrices
    information = effects.T * (shots / (effects @ (rho.real + rho.imag).ravel())) @ effects
    centred = np.array([g - np.vdot(g, rho).real * np.eye(len(rho)) for g in gradients])
    flat = (centred.real + centred.imag).reshape(len(centred), -1)
    return 3.92 * np.sqrt(np.vecdot(flat, np.linalg.solve(information, flat.T).T))
