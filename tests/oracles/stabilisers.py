"""Noisy stabiliser states whose fidelity is known, and their shots, from Stim."""

import numpy as np
import stim

from ketlearn import state


def prepared(name, qubits):
    """Return the ideal circuit of "ghz", "cluster", a square "grid", or a "random" or "css" state."""
    rng, circuit = np.random.default_rng(qubits), stim.Circuit()
    if name in ("cluster", "grid"):
        width = qubits if name == "cluster" else round(qubits**0.5)
        along = [(q, q + 1) for q in range(qubits - 1) if (q + 1) % width]
        return state.graph_state(along + [(q, q + width) for q in range(qubits - width)])
    if name == "ghz":
        return stim.Circuit("H 0\nCX " + " ".join(f"{q} {q + 1}" for q in range(qubits - 1)))
    for _ in range(1 if name == "css" else 4):
        for qubit in range(qubits):
            circuit.append(rng.choice(["H", "X", "I"] if name == "css" else ["H", "S", "SQRT_X", "Y"]), qubit)
        for _ in range(3 if name == "css" else 1):
            circuit.append("CX", rng.permutation(qubits)[: qubits // 2 * 2])
    return circuit


def errors(rng, shots, qubits, chance):
    """Return the X and Z parts of a Pauli error that strikes each qubit at this chance."""
    kinds = rng.integers(1, 4, (shots, qubits)) * (rng.random((shots, qubits)) < chance)
    return kinds & 1, kinds >> 1


def true_fidelity(circuit, chance, shots=200_000):
    """Return the share of such errors that commute with every stabiliser."""
    x, z = errors(np.random.default_rng(0), shots, circuit.num_qubits, chance)
    _, _, gx, gz, _, _ = circuit.to_tableau().to_numpy()
    return float(
        np.mean(~((np.hstack([x, z]).astype("f4") @ np.hstack([gz, gx]).T.astype("f4")) % 2).any(axis=1))
    )


def shots_of(rng, circuit, bases, shots, chance=0.0, flips=(0, 0)):
    """Return the axes and bits of the shots, under errors at `chance`, which may differ by basis."""
    qubits, ideal = circuit.num_qubits, []
    axes = np.frombuffer("".join(bases).encode(), np.uint8).reshape(-1, qubits) - ord("X")
    for basis in bases:
        reading = stim.Circuit("\n".join(f"M{letter} {qubit}" for qubit, letter in enumerate(basis)))
        ideal.append((circuit + reading).compile_sampler(seed=int(rng.integers(2**62))).sample(shots))
    axes, chances = axes.repeat(shots, axis=0), np.broadcast_to(chance, len(bases)).repeat(shots)
    x, z = errors(rng, len(axes), qubits, chances[:, None])
    bits = np.concatenate(ideal) ^ (x & (axes > 0)) ^ (z & (axes < 2))
    return axes, (bits ^ (rng.random(bits.shape) < np.take(flips, bits))).astype(np.uint8)
