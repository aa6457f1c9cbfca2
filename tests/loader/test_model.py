import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from ketlearn import InputError, loader
from ketlearn.loader.distances import Distances
from ketlearn.report.draw_loader import plot_loader
from ketlearn.report.loader import describe
from ketlearn.report.sheet import render


@pytest.fixture(scope="module")
def joint():
    rng = np.random.default_rng(0)
    a = rng.integers(0, 4, 500)
    columns = {"a": a, "b\nx q[0]; $": (a > 2) * 10.0, "c": np.append(rng.normal(size=499), np.nan)}
    return loader.fit(columns, qubits=(2, 1, 3), gates=8, effort=0.1)


def chain():
    circuit = loader.ring(4, 2, entangler="chain")
    return loader.Model(circuit, np.arange(12).reshape(3, 4) * 0.7 + 1e-7, loader.Grid.of_indices(4))


@pytest.fixture(params=["asymmetric", "joint", "chain"])
def model(request, joint):
    if request.param == "asymmetric":
        return loader.fit_distribution([1 / 8, 0, 7 / 8, 0])
    return joint if request.param == "joint" else chain()


def test_qiskit_gives_the_same_probabilities(model):
    qiskit = pytest.importorskip("qiskit")
    from qiskit import qasm2, qasm3, quantum_info

    version_3 = getattr(qasm3, "loads" if qiskit.utils.optionals.HAS_QASM3_IMPORT else "loads_experimental")
    measured = qasm2.loads(model.to_qasm(measure=True), strict=True)
    assert measured.count_ops()["measure"] == model.qubits
    for circuit in (
        model.to_qiskit(),
        qasm2.loads(model.to_qasm(), strict=True),
        version_3(model.to_qasm(3)),
    ):
        assert_allclose(
            quantum_info.Statevector(circuit).probabilities(), model.probabilities, rtol=0, atol=1e-12
        )


def test_pennylane_gives_the_same_probabilities(model):
    qml = pytest.importorskip("pennylane")

    @qml.qnode(qml.device("default.qubit", wires=model.qubits))
    def run():
        model.to_pennylane()()
        return qml.probs()

    assert_allclose(run(), model.probabilities, rtol=0, atol=1e-12)


def test_pennylane_reads_version_3_without_its_include(model):
    qml = pytest.importorskip("pennylane")
    pytest.importorskip("openqasm3.parser")

    @qml.qnode(qml.device("default.qubit"))
    def run():
        qml.from_qasm3(model.to_qasm(3).replace('include "stdgates.inc";', ""))()
        return qml.probs([f"q[{k}]" for k in reversed(range(model.qubits))])

    assert_allclose(run(), model.probabilities, rtol=0, atol=1e-12)


def test_saving_loses_nothing(model, tmp_path):
    model.save(tmp_path / "m.npz")
    loaded = loader.load(tmp_path / "m.npz")
    assert loaded.to_qasm() == model.to_qasm()
    for name in ("bins", "held_out", "settings", "rows", "skipped", "outside", "method"):
        assert getattr(loaded, name) == getattr(model, name)
    assert describe(loaded) == describe(model)
    assert_array_equal(loaded.target, model.target)
    assert_array_equal(loaded.history, model.history)


def test_three_columns_have_the_stated_layout(joint):
    assert joint.bins.registers == [range(4, 6), range(3, 4), range(3)]
    assert joint.grid[0b11_1_000][:2].tolist() == [3, 10]
    assert "a = 0 + 1 k, with k on qubits 4 (least significant) to 5" in joint.to_qasm()
    assert (joint.rows, joint.skipped) == (499, 1)
    draws = joint.sample(2000, seed=1)
    assert np.mean((draws[:, 0] > 2) == (draws[:, 1] == 10)) > 0.99
    assert_array_equal(draws, joint.sample(2000, seed=1))


def test_whole_numbers_a_constant_ten_rows_and_empty_bins(rng):
    model = loader.fit([0, 1, 1, 2, 3, 3, 3, 3], qubits=2)
    assert model.grid.tolist() == [0, 1, 2, 3]
    assert_allclose(model.probabilities, [1 / 8, 2 / 8, 1 / 8, 4 / 8], atol=1e-6)
    constant = loader.fit([2.5] * 100, qubits=3)
    assert (constant.gates, set(constant.sample(50, seed=0))) == (0, {2.5})
    few = loader.fit(rng.normal(size=10), qubits=6, gates=5, effort=0.1)
    assert 0 < few.kl < 2
    assert few.held_out is None


def test_weights_and_the_mass_outside():
    model = loader.fit([0, 1, 9], qubits=1, bounds=(0, 1), weights=[1, 3, 4])
    assert model.outside == 0.5
    assert_allclose(model.probabilities, [0.25, 0.75])


def test_fitting_noise_shows_on_held_out_samples(rng):
    samples = rng.random(2000)
    plain, eager = (
        loader.fit(samples, 8, gates=gates, loss="kl", effort=0.01).held_out for gates in (0, 247)
    )
    assert eager.seen.kl < 1e-6 < plain.seen.kl
    assert eager.unseen.kl > plain.unseen.kl
    assert plain.noise.kl == pytest.approx(255 / 800, rel=0.3)


def test_only_a_circuit_with_angles_to_spare_learns_the_kept_samples_by_heart(rng):
    roomy = loader.fit(rng.normal(size=4000), 3).held_out
    assert roomy.seen.kl < 1e-12 < roomy.unseen.kl
    even = loader.fit(np.arange(4000) % 8, 3)
    assert (even.gates, even.kl) == pytest.approx((0, 0), abs=1e-12)
    assert even.held_out.seen.kl > 1e-6


def test_distances_by_hand():
    found = Distances.between(np.array([0.5, 0, 0, 0.5]), np.full(4, 0.25), (2, 2))
    assert (found.kl, found.tv, found.ks) == pytest.approx((np.log(2), 0.5, 0.25))


def test_the_payoff_of_qiskit_finances_trained_ring():
    start = loader.fit_distribution(np.exp(-((np.arange(8) - 1) ** 2) / 2), gates=4)
    assert start.kl < 1e-12
    ring = loader.ring(3, 1)
    angles = [0.29399714, 0.38853322, 0.9557694, 0.07245791, 6.02626428, 0.13537225]
    qiskit = pytest.importorskip("qiskit.quantum_info")
    trained = loader.Model(ring, np.reshape(angles, (2, 3)), start.bins).to_qiskit()
    p = qiskit.Statevector(np.sqrt(start.probabilities)).evolve(trained).probabilities()
    assert p @ np.maximum(start.grid - 2, 0) == pytest.approx(0.9805, abs=1e-3)


def test_the_plot_shows_the_model(joint):
    panels = plot_loader(joint).axes
    assert len(panels) == 9
    drawn = {patch.get_label(): patch.get_data().values for patch in panels[2].patches}
    assert list(drawn) == ["Raw data", "On the grid", "Circuit"]
    assert_allclose(drawn["Circuit"], joint.probabilities.reshape(4, -1).sum(1))
    assert_allclose(drawn["Raw data"].reshape(4, -1).mean(1), joint.target.reshape(4, -1).sum(1), atol=0.01)
    assert len(plot_loader(chain()).axes) == 2


@pytest.mark.parametrize("kind", ["joint", "uneven", "noisy", "exact", "qgan"])
def test_every_tick_reads_as_the_number_at_its_place(kind, joint):
    model = {
        "joint": lambda: joint,
        "uneven": lambda: loader.fit_distribution(stats.lognorm(1.4), 4),
        "noisy": lambda: loader.fit_distribution([1, 5, 2, 1, 0, 3, 9, 1], error_rate=0.02),
        "exact": lambda: loader.fit_distribution([1, 3]),
        "qgan": lambda: loader.fit_distribution([1, 5, 2, 1], method="qgan", steps=3),
    }[kind]()
    figure, axis = plot_loader(model), model.bins.axes[0]
    render(figure, "png", dpi=20)
    for ruler in (ruler for panel in figure.axes for ruler in (panel.xaxis, panel.yaxis)):
        low, high = ruler.get_view_interval()
        ticks = [t for t in ruler.get_major_ticks() if low <= t.get_loc() <= high]
        places = np.array([tick.get_loc() for tick in ticks])
        values = axis.centre + axis.scale * np.sinh(places) if "uneven" in ruler.get_label_text() else places
        assert ticks
        assert_allclose([float(t.label1.get_text().replace("−", "-")) for t in ticks], values, 1e-5, 1e-12)
        assert not any(label.get_text() for label in ruler.get_minorticklabels())


def test_bad_requests_are_named(joint):
    for call in (
        lambda: joint.sample(-1),
        lambda: joint.sample(1, seed=-1),
        lambda: joint.to_qasm(4),
        lambda: chain().kl,
    ):
        with pytest.raises(InputError):
            call()
