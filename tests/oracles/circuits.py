"""A circuit run one gate at a time, and its gradient by the parameter-shift rule."""

import numpy as np


def probabilities(circuit, angles):
    index = np.arange(1 << circuit.qubits)
    state, values = (index == 0) * 1.0, iter(np.ravel(angles))
    for name, qubits in circuit.gates:
        first, last = index >> qubits[0] & 1, qubits[-1]
        if name == "ry":
            half = next(values) / 2
            state = np.cos(half) * state + np.sin(half) * (2 * first - 1) * state[index ^ 1 << last]
        elif name == "cx":
            state = state[index ^ first << last]
        else:
            state = state * (1 - 2 * (first & index >> last))
    return state**2


def gradient(circuit, angles, weights):
    shifts = np.pi / 2 * np.eye(np.size(angles))
    flat = np.ravel(angles)
    slopes = [
        weights @ (probabilities(circuit, flat + s) - probabilities(circuit, flat - s)) / 2 for s in shifts
    ]
    return np.reshape(slopes, np.shape(angles))
