"""Whether bases look as if each qubit's had been drawn on its own, evenly over the sphere."""

import numpy as np
from scipy.special import chdtrc

from ketlearn.core.errors import InputError
from ketlearn.state.shadows.bases import UNMEASURED, ShotsByBasis

_LEVEL = 1e-6  # of each test: so low that random bases are as good as never refused
_FEWEST_PAULI = 20  # bases; fewer are more likely a choice than a draw
_FEWEST = 3  # bases, for a jackknife of pairs
_MOST_TESTED = 2**22  # bases times qubits; this many show any unevenness that matters
_PAULI_FEATURES = np.array([[1.5**0.5, 0.5**0.5], [-(1.5**0.5), 0.5**0.5], [0, -(2**0.5)]])


def look_random(shots: ShotsByBasis) -> bool:
    """Test the one property that shadow estimators need: E ⊗ n nᵀ = ⊗ I/3, for the directions n.

    The traceless part of each n nᵀ is scaled to unit variance. Chi-squared tests then ask whether its mean is
    zero on each qubit and over all, and whether neighbours, or all qubits together, go in step.
    """
    step = -(-len(shots) * shots.settings.shape[1] // _MOST_TESTED)
    if shots.axes is not None:
        if len(shots) < _FEWEST_PAULI or (shots.axes == UNMEASURED).any():
            return False
        features = _PAULI_FEATURES[shots.axes[::step]]
    else:
        x, y, z = np.moveaxis(shots.directions[::step], 2, 0)
        parts = [x * y, y * z, z * x, (x * x - y * y) / 2, (3 * z * z - 1) / 12**0.5]
        features = 15**0.5 * np.stack(parts, axis=2)
    bases, qubits, size = features.shape
    means = features.sum(axis=0) / bases**0.5
    neighbours = np.einsum("bqi,bqj->qij", features[:, 1:], features[:, :-1], optimize=True) / bases**0.5
    tests = [((means**2).sum(), means.size), ((means.sum(axis=0) ** 2).sum() / qubits, size)]
    if qubits > 1:
        # Σ f_q · f_r over pairs of qubits has mean 0 and this variance. Its tail is longer than a normal one.
        together = ((features.sum(axis=1) ** 2).sum() - qubits * size * bases) / 2
        variance = size * bases * qubits * (qubits - 1) / 2 * (1 + 4 / bases**0.5)
        tests += [((neighbours**2).sum(), neighbours.size), (together**2 / variance, 1)]
    return bases >= _FEWEST and all(chdtrc(freedom, total) > _LEVEL for total, freedom in tests)


def not_random(more: str = "") -> InputError:
    """Return the refusal of bases that an estimator needs to be random."""
    return InputError(
        "These bases are too few, or were not drawn evenly and independently for each qubit, as this "
        f"estimate needs. Draw them so, or fit the state with state.fit, which takes any bases.{more}"
    )
