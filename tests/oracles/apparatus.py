"""A restless apparatus for the tracker: states that jump, clocks that stall, and a source that flickers."""

from functools import cache

import numpy as np
from scipy.linalg import expm
from scipy.optimize import brentq

from ketlearn.state import Tracker
from ketlearn.state.records import Records
from tests.oracles import dense, tracking

STATES = ("pure", "mixed", "stabiliser", "ghz")
JUMPS = ("towards", "turn", "purity", "phase", "string", "correlations")
CLOCKS = ("none", "even", "bursts")


def _pauli(rng, qubits, letters="IXYZ"):
    return np.array(dense.pauli_matrix("".join(rng.choice(list(letters), qubits))), complex)


def some_state(rng, qubits, kind):
    """A state of `tracking.path`, or a random stabiliser state: |0...0> after quarter turns about Paulis."""
    if kind != "stabiliser":
        return tracking.path(rng, qubits, kind, "still", 1)[0]
    ket = np.eye(2**qubits)[0] + 0j
    for _ in range(4 * qubits):
        ket = (ket + 1j * _pauli(rng, qubits) @ ket) / np.sqrt(2)
    return np.outer(ket, ket.conj())


def jump(rng, qubits, kind, how, distance=0.2, before=None):
    """Two states that are `distance` apart in trace distance.

    "string" and "correlations" are the hardest to see. They change one or all of the Pauli strings that
    only one basis measures, and need a state with room on all sides, so they mix it first.
    """
    d = 2**qubits
    for attempt in range(200):
        rho = some_state(rng, qubits, kind) if before is None else before
        if how in ("string", "correlations"):
            terms = [rng.normal() * _pauli(rng, qubits, "XYZ") for _ in range(1 if how == "string" else 99)]
            change = sum(terms) * 2 * distance / np.abs(np.linalg.eigvalsh(sum(terms))).sum()
            rho = 0.1 * rho + 0.9 * np.eye(d) / d - change / 2
            return rho, rho + change
        goal = np.eye(d) / d if how == "purity" and attempt < 99 else some_state(rng, qubits, "pure")
        setting = rho, how if attempt < 99 else "towards", goal, tracking.hamiltonian(rng, d)

        def beyond(amount, setting=setting):
            return tracking.trace_distances(setting[0], _moved(*setting, amount)) - distance

        if beyond(1) > 0:
            return rho, _moved(*setting, brentq(beyond, 0, 1, xtol=1e-4))
    raise AssertionError("no such jump")


def _moved(rho, how, goal, hamiltonian, amount):
    if how == "turn":
        unitary = expm(-1j * amount * hamiltonian)
        return unitary @ rho @ unitary.conj().T
    return tracking.phased(rho, np.pi * amount) if how == "phase" else rho + amount * (goal - rho)


@cache
def _settings(qubits):
    """The cells of table[basis, outcome] in a lab's usual order: HH, HV, HD, ..."""
    letters = np.indices((6,) * qubits).reshape(qubits, -1)
    bases = np.ravel_multi_index(((letters >> 1) + 2) % 3, (3,) * qubits)
    return bases << qubits | np.ravel_multi_index(letters & 1, (2,) * qubits)


def sweep_length(qubits, photons):
    return (6 if photons else 3) ** qubits


def measured(rng, states, shots, *, photons=False, shuffled=False, clock="none", rate=1.0):
    """The rows of one update a state, in sweeps. With `photons`, an update is one projector.

    A basis then has `shots` times `rate` pairs in the mean.
    """
    qubits, updates = states.shape[1].bit_length() - 1, np.arange(len(states))
    order = _settings(qubits) if photons else np.arange(3**qubits)
    shuffler = np.random.default_rng(rng.integers(2**32))
    sweeps = [
        shuffler.permutation(order) if shuffled else order for _ in range(len(states) // len(order) + 1)
    ]
    settings, bras = np.concatenate(sweeps)[updates], tracking.bras(qubits)
    time = {
        "none": None,
        "even": 1.0 * updates,
        "bursts": updates + 60.0 * len(order) * (updates // len(order)),
    }
    bras = (bras.reshape(-1, 1, 2**qubits) if photons else bras)[settings]
    chances = np.vecdot(bras, bras @ states).real.clip(0)
    if not photons:
        table = rng.multinomial(shots, chances / chances.sum(1, keepdims=True))
        return tracking.as_rows(settings, table, time[clock])
    basis, outcome = np.divmod(settings, 2**qubits)
    count, exposure = rng.poisson(shots * rate * chances[:, 0]).astype(float), np.ones(len(states))
    return Records(
        dims=(2,) * qubits, basis=basis, outcome=outcome, count=count, exposure=exposure, time=time[clock]
    )


def source(rng, updates, sweep, flicker=0.0, drift=0.0):
    """A source's relative rate: it flickers from one setting to the next, and swells over 5 to 20 sweeps."""
    phase = 2 * np.pi * (np.arange(updates) / sweep / rng.uniform(5, 20) + rng.random())
    return (1 + flicker * rng.normal(size=updates)).clip(0) * (1 + drift * np.sin(phase))


def alarms(rows):
    """The numbers of the updates that raise an alarm."""
    tracker = Tracker(rows.qubits)
    return np.array([tracker.updates for _ in tracker.follow(rows, lambda _: 10**12)], int)


def jump_trial(
    rng, qubits, kind, how, *, sweeps_before=None, shots=1000, flicker=0.0, drift=0.0, **apparatus
):
    """The sweeps from a jump of 0.2 to each alarm of the next three. By default it is in the second."""
    sweep = sweep_length(qubits, apparatus.get("photons"))
    at = sweep * (sweeps_before or 1) + rng.integers(sweep) * rng.integers(2)
    states = np.array(jump(rng, qubits, kind, how)).repeat([at, 3 * sweep], 0)
    rate = source(rng, len(states), sweep, flicker, drift)
    found = (alarms(measured(rng, states, shots, rate=rate, **apparatus)) - at) / sweep
    return found[found > 0]


def still_trial(
    rng, qubits, kind, shots, sweeps, *, photons=True, flicker=0.0, drift=0.0, false_alarm=0.01, **apparatus
):
    """Whether a still state raises any alarm."""
    sweep = sweep_length(qubits, photons)
    states = some_state(rng, qubits, kind)[None].repeat(sweeps * sweep, 0)
    rate = source(rng, len(states), sweep, flicker, drift)
    rows = measured(rng, states, shots, photons=photons, rate=rate, **apparatus)
    return Tracker(qubits, false_alarm=false_alarm).feed(rows)


def second_jump_trial(rng, qubits, kind, how, *, first, gap, shots=1000, flicker=0.0, **apparatus):
    """Whether a jump of 0.2 alarms within three sweeps, if it comes `gap` sweeps after an alarm.

    That one is raised by a `first` "jump" of 0.2, or by a "wobble" of the phase by 0.05 rad a sweep.
    """
    sweep = sweep_length(qubits, apparatus.get("photons"))
    for _ in range(100):
        if first == "jump":
            states = np.array(jump(rng, qubits, kind, "turn")).repeat(
                [3 * sweep + rng.integers(sweep), 5 * sweep], 0
            )
        else:
            rho = some_state(rng, qubits, kind)
            states = np.array([tracking.phased(rho, a) for a in rng.normal(0, 0.05, 15).cumsum()]).repeat(
                sweep, 0
            )
        # The same seed gives the same counts for as long as the states are the same.
        seed, rate = rng.integers(2**32), source(rng, 20 * sweep, sweep, flicker)

        def raised(states, seed=seed, rate=rate):
            return alarms(
                measured(np.random.default_rng(seed), states, shots, rate=rate[: len(states)], **apparatus)
            )

        if len(early := raised(states)) and (at := early[0] + round(gap * sweep)) < len(states):
            after = jump(rng, qubits, kind, how, before=states[at - 1])[1]
            return (raised(np.concatenate([states[:at], [after] * 3 * sweep])) > at).any()
    raise AssertionError("no first alarm")


def band_trial(rng, qubits, kind, motion, shots, updates, travel, *, looks=10, order="random", **noise):
    """(held, width, error) of the fidelity to the first, middle and last state's leading ket, in one run.

    Shots are taken in "random" bases or in "sweeps". The order "photons" is sweeps of projectors.
    """
    repeats = -(-updates // 300)  # the state moves in steps that are far too small to see
    states = tracking.path(rng, qubits, kind, motion, updates // repeats, travel).repeat(repeats, 0)
    if order == "photons":
        rate = source(rng, len(states), 6**qubits, **noise)
        rows = measured(rng, states, shots, photons=True, rate=rate)
    else:
        rows = tracking.as_rows(*tracking.measure(rng, states, shots, order == "sweeps"))
    tracker, found = Tracker(qubits), []
    targets = np.linalg.eigh(states[[0, len(states) // 2, -1]])[1][:, :, -1]
    for update in np.linspace(len(states), len(states) // 5, looks, dtype=int)[::-1]:
        tracker.feed(rows[tracker.rows : update * len(rows) // len(states)])
        for ket in targets:
            band, truth = tracker.fidelity(ket), np.vdot(ket, states[update - 1] @ ket).real
            held = band.low - 1e-9 <= truth <= band.high + 1e-9
            found.append([held, band.high - band.low, band.value - truth])
    return np.array(found)
