"""The path of a GPU, on CPU torch that refuses what a GPU would; and on a GPU, where there is one."""

import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from ketlearn import InputError, process, state
from ketlearn.state import Counts
from ketlearn.state.measurements import PauliBases
from tests.oracles import dense, gpu, kinds, likelihood

DEVICES = ["torch:cpu", *["cuda"] * torch.cuda.is_available()]
FLIPS = np.array([[[0.95, 0.12], [0.05, 0.88]], [[0.99, 0.03], [0.01, 0.97]], [[0.9, 0.2], [0.1, 0.8]]])
CORRELATED = 0.9 * np.kron(FLIPS[0], np.kron(*FLIPS[1:])) + 0.1 * np.eye(8)[::-1]


def watched(device):
    return gpu.strict() if device == "torch:cpu" else nullcontext()


def in_bases(kind, qubits, keep=1.0, efficiency=None, **options):
    def case(rng):
        bases = rng.permutation(dense.words("XYZ", qubits))[: round(keep * 3**qubits)]
        counts = state.simulate(kinds.KINDS[kind](qubits, rng), bases=bases, seed=rng, **options)
        return counts, options | {"efficiency": efficiency}

    return case


def of_effects(rank, size=200, reach=8):
    def case(rng):
        roots = rng.normal(size=(size, 8, rank, 2)) @ [1, 1j] * (np.arange(8) < reach)[:, None]
        effects, exposure = roots @ roots.conj().mT, 1 + rng.random(size)
        observed = rng.poisson(500 * exposure * likelihood.chances(kinds.of_rank(3, 2, rng), effects) + 20)
        given = roots[..., 0] if rank == 1 else effects
        return Counts.from_effects(given, observed, exposure=exposure, accidentals=20), {}

    return case


def projectors(rng):
    settings = dense.words("HVDR", 2)
    means = [3000 * state.fidelity(kinds.ghz(2), state.named_state(name)) + 40 for name in settings]
    return Counts.from_projectors(settings, rng.poisson(means), accidentals=5), {}


CASES = {
    "one qubit": in_bases("Ginibre", 1),
    "every basis": in_bases("10% white noise", 5),
    "symmetric": in_bases("noisy GHZ", 4),
    "most bases": in_bases("rank 3", 4, 0.7),
    "few bases": in_bases("pure", 5, 0.05),
    "readout": in_bases("rank 3", 3, readout=FLIPS),
    "correlated readout": in_bases("rank 3", 3, readout=CORRELATED),
    "detectors": in_bases("rank 3", 3, efficiency=[[1, 0.9], [0.95, 1], [1, 0.97]]),
    "projectors": projectors,
    "kets": of_effects(1),
    "effects": of_effects(2),
    "effects that miss a part": of_effects(2, reach=6),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", ["auto", "mle", "linear"])
@pytest.mark.parametrize("case", CASES)
def test_a_device_gives_the_state_that_the_host_does(case, method, device, rng):
    counts, options = CASES[case](rng)
    observed, expected = counts.observed.copy(), state.fit(counts, method, gap=1e-3, **options)
    with watched(device):
        found = state.fit(counts, method, gap=1e-3, device=device, **options)
    assert type(found.rho) is np.ndarray
    assert_allclose(found.rho, expected.rho, atol=1e-9 if method == "linear" else 2e-5)
    assert method == "linear" or found.gap <= 1e-3
    assert np.array_equal(counts.observed, observed)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("case", "method"), [("readout", "linear"), ("few bases", "mle"), ("kets", "auto")])
def test_figures_and_files_of_a_fit_on_a_device(case, method, device, rng, tmp_path, monkeypatch):
    monkeypatch.setattr("ketlearn.state.estimators.goodness._WORK", 0)  # the fewest refits
    # The host then takes the same steps, and so draws the same simulated counts.
    monkeypatch.setattr(PauliBases, "gradient", lambda *_: None)
    counts, options = CASES[case](rng)

    def figures(fit):
        return [
            fit.p_value,
            *vars(fit.purity).values(),
            *vars(fit.fidelity("ghz")).values(),
            fit.expected.max(),
        ]

    with watched(device):
        fit = state.fit(counts, method, device=device, **options)
        found = figures(fit)
        fit.save(tmp_path / "fit.npz")
    assert_allclose(found, figures(state.fit(counts, method, **options)), rtol=1e-3, atol=5e-3)
    assert np.array_equal(state.load(tmp_path / "fit.npz").rho, fit.rho)


@pytest.mark.parametrize("method", ["auto", "mle", "linear"])
def test_only_the_counts_and_the_state_cross_over(method, rng, monkeypatch):
    counts, steps = state.simulate(kinds.KINDS["10% white noise"](6, rng), seed=rng), []
    state.fit(counts, "linear", device="torch:cpu")  # which leaves the tables of the transforms there
    for name in ("eigh", "eigvalsh"):
        monkeypatch.delattr(np.linalg, name)
    with gpu.strict() as mode:
        state.fit(counts, method, device=torch.device("cpu"), progress=steps.append)
    assert method == "linear" or len(steps) > 20
    assert max(mode.uploads) == counts.observed.size
    assert sum(size >= 4**6 for size in mode.uploads) <= 2  # and the map of the last three qubits
    assert sum(size >= 4**6 for size in mode.downloads) == 1


@pytest.mark.parametrize(("job", "waits", "tables"), [(state, 1, 8), (process, 2, 14)])
def test_a_step_seldom_waits_for_the_device_and_writes_few_bytes(job, waits, tables, rng):
    """The second wait of a gate's step is the small eigensolve that keeps it trace preserving."""
    truth = kinds.KINDS["10% white noise"](6, rng) if job is state else "ccx"
    counts, marks = job.simulate(truth, noise=0.02, seed=rng), []
    with gpu.strict() as mode:
        job.fit(
            counts,
            "mle",
            device="torch:cpu",
            progress=lambda _: marks.append((len(mode.waits), mode.touched)),
        )
    typical = np.median(np.diff(marks, axis=0), axis=0)
    assert typical[0] == waits
    assert len(mode.waits) < (waits + 1) * len(marks)  # with the eigensolves and the certificates
    assert typical[1] < tables * 8 * (counts if job is state else counts.joint).observed.size


@pytest.mark.parametrize(
    "fault",
    [
        lambda tensor: tensor * np.ones(2),
        lambda tensor: tensor[np.arange(2)],
        lambda tensor: np.asarray(tensor),
        lambda tensor: np.sqrt(tensor),
        lambda tensor: tensor.numpy(),
        lambda tensor: torch.zeros(2, dtype=tensor.dtype),
        lambda tensor: tensor.reshape(2, *[1] * 25),
        lambda tensor: (tensor > 0) * 0.5,
        lambda tensor: tensor.long() @ tensor.long(),
    ],
)
def test_the_stand_in_refuses_what_a_gpu_would(fault):
    tensor = torch.ones(2, dtype=torch.float64)
    with gpu.strict(), pytest.raises(gpu.GpuError):
        fault(tensor)


@pytest.mark.parametrize(
    ("device", "message"), [("cuda:64", "torch finds"), ("mps", "Give 'cpu', or 'cuda'"), (0, "Give 'cpu'")]
)
def test_a_missing_device_is_named_before_the_counts_are_read(device, message):
    with pytest.raises(InputError, match=message):
        state.fit("no such file.csv", device=device)


def test_cuda_without_torch_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"pip install .*\[torch\]"):
        state.fit("no such file.csv", device="cuda")


def test_a_fit_on_the_host_imports_neither_torch_nor_its_wrapper():
    source = (
        "import sys; from ketlearn import state; state.fit(state.simulate('bell', noise=0.1)).purity;"
        "assert not {'torch', 'array_api_compat'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", source], check=True)
