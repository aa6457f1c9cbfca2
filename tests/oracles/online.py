"""The online learners as the paper writes them, with a full eigendecomposition every round."""

import numpy as np


def nearest_state(hermitian):
    values, vectors = np.linalg.eigh(hermitian)
    low, high = values[0] - 1, values[-1]
    for _ in range(100):
        shift = (low + high) / 2
        low, high = (shift, high) if (values - shift).clip(0).sum() > 1 else (low, shift)
    return vectors * (values - shift).clip(0) @ vectors.conj().T


def gibbs_state(hermitian):
    values, vectors = np.linalg.eigh(hermitian)
    weights = np.exp(values - values[-1])
    return vectors * (weights / weights.sum()) @ vectors.conj().T


def top_state(hermitian):
    ket = np.linalg.eigh(hermitian)[1][:, -1]
    return np.outer(ket, ket.conj())


def projectors(kets):
    return kets[..., :, None] * kets[..., None, :].conj()


SLOPES = {
    "square": lambda p, y: 2 * (p - y),
    "absolute": lambda p, y: 1 - 2 * y if y in (0, 1) else np.sign(p - y),
    "log": lambda p, y: (1.01 - y) / (1.01 - p) - (y + 0.01) / (p + 0.01),
}


def play(method, effects, outcomes, loss, step, perturbations=None):
    """Return the (T, m) predictions and the last state, for (T, m, d, d) effects.

    `step` is a function of the gradients so far. FTPL takes T + 1 perturbations.
    """
    d = effects.shape[-1]
    rho = top_state(perturbations[0]) if method == "ftpl" else np.eye(d) / d
    gradients, predictions = [], []
    for t in range(len(effects)):
        predictions.append([np.trace(effect @ rho).real for effect in effects[t]])
        slopes = [SLOPES[loss](p, y) for p, y in zip(predictions[t], outcomes[t], strict=True)]
        gradients.append(np.tensordot(slopes, effects[t], 1))
        if method == "ogd":
            rho = nearest_state(rho - step(gradients) * gradients[-1])
        elif method == "rftl":
            rho = gibbs_state(-step(gradients) * sum(gradients))
        else:
            rho = top_state(perturbations[t + 1] - step(gradients) * sum(gradients))
    return np.array(predictions), rho
