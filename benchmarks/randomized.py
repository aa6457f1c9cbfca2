"""Purity, Rényi entropy and fidelity with no model: the coverage of their intervals."""

import harness  # isort: skip

import numpy as np

from ketlearn import state
from ketlearn.state.readout import Readout
from tests.oracles import stabilisers
from tests.oracles.shadows import depolarised, draw_unitaries, measure


def covered(found, truth):
    """Return the coverage in percent, and the mean width over that of a normal interval with this error."""
    value, low, high = np.array([(each.value, each.low, each.high) for each in found]).T
    ideal = 3.92 * np.sqrt(np.mean((value - truth) ** 2))
    return float(100 * np.mean((low <= truth) & (truth <= high))), float(np.mean(high - low) / ideal)


def random_bases(runs=200):
    harness.say("Random bases, with 3% of the bits flipped. The subset is the left half of the qubits.")
    names = "Purity", "Rényi entropy of the subset", "Fidelity"
    harness.say(f"Each cell has the coverage of {runs} runs in percent, and the width over the ideal one.")
    harness.header("State", "Bases", "Bases x shots", *names)
    for name, qubits, bases, shots in [
        ("w", 4, 100, 100),
        ("w", 4, 3000, 1),
        ("ghz", 6, 200, 100),
        ("ghz", 6, 3000, 1),
        ("010101", 6, 50, 1000),
        ("cluster", 8, 300, 50),
    ]:
        ket, half = state.named_state(name, qubits), 2 ** (qubits // 2)
        rho = depolarised(ket, 0.03)
        part = np.einsum("abcb->ac", rho.reshape(4 * [half]))
        truths = np.vdot(rho, rho).real, -np.log2(np.vdot(part, part).real), np.vdot(ket, rho @ ket).real
        for haar in False, True:
            rng, found = np.random.default_rng(harness.SEED), []
            for _ in range(runs):
                unitaries = draw_unitaries(rng, bases, qubits, haar)
                shadow = state.Shadow.from_unitaries(
                    unitaries, measure(rng, ket, unitaries, shots, (0.03, 0.03))
                )
                found.append([shadow.purity(), shadow.renyi(range(qubits // 2)), shadow.fidelity(ket)])
            cells = (
                "{:.1f}, {:.2f}".format(*each) for each in map(covered, zip(*found, strict=True), truths)
            )
            harness.row(f"{name}, {qubits}", "Haar" if haar else "Pauli", f"{bases} x {shots}", *cells)


def direct(runs=200):
    harness.say(
        """Direct fidelity estimation. Pauli errors strike each qubit by chance. On a restless apparatus, that
        chance is doubled or zero from circuit to circuit. Readout error is calibrated on 1,000 shots."""
    )
    harness.header(
        "Target",
        "Bases x shots",
        "Apparatus",
        "Fidelity",
        "Half-width",
        f"Coverage of {runs}, %",
        "Width / ideal",
    )
    for name, qubits, bases, shots, chance, kind in [
        ("ghz", 5, 60, 100, 0.05, "still"),
        ("ghz", 5, 60, 100, 0.05, "restless"),
        ("cluster", 6, 60, 100, 0.05, "restless"),
        ("ghz", 50, 20, 100, 0.01, "still"),
        ("ghz", 50, 100, 20, 0.0001, "still"),
        ("ghz", 50, 100, 20, 0.01, "restless"),
        ("ghz", 50, 50, 50, 0.005, "readout 1-2%"),
        ("cluster", 50, 50, 50, 0.005, "readout 1-2%"),
        ("cluster", 20, 300, 1, 0.01, "still"),
        ("grid", 100, 40, 50, 0.01, "still"),
        ("css", 30, 40, 50, 0.01, "still"),
    ]:
        rng, circuit = np.random.default_rng(harness.SEED), stabilisers.prepared(name, qubits)
        truth = stabilisers.true_fidelity(circuit, chance * (1 + (kind == "restless")))
        truth, flips = (truth + 1) / 2 if kind == "restless" else truth, (0.01, 0.02) * np.array("%" in kind)
        found, exact = (
            [],
            Readout(np.array([[[0.99, 0.02], [0.01, 0.98]]] * qubits), np.full((qubits, 2), 1000)),
        )
        for _ in range(runs):
            chosen = state.fidelity_bases(circuit, qubits, bases, seed=int(rng.integers(2**32)))
            each = chance * 2 * rng.integers(2, size=bases) if kind == "restless" else chance
            shadow = state.Shadow.from_arrays(*stabilisers.shots_of(rng, circuit, chosen, shots, each, flips))
            found.append(shadow.fidelity(circuit, readout=exact.recalibrated(rng) if flips.any() else None))
        half = float(np.mean([each.high - each.low for each in found]) / 2)
        harness.row(f"{name}, {qubits}", f"{bases} x {shots}", kind, truth, half, *covered(found, truth))


if __name__ == "__main__":
    harness.say("## Purity and fidelity with no model")
    random_bases()
    direct()
