"""Real processes, and a real Dask cluster on loopback."""

import functools
import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import threadpoolctl
from typer.testing import CliRunner

from ketlearn import InputError, loader, state, study
from ketlearn.cli.main import app
from ketlearn.core.backends import cluster as dask_backend
from ketlearn.core.backends import local
from ketlearn.core.parallel import spread
from tests.study.toy import WALK

ROOT = Path(__file__).resolve().parents[2]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    """It works in a folder of its own, and can import nothing of the tests."""

    def __init__(self, folder):
        self.folder, self.processes = folder, []
        (folder / "bare").mkdir()
        (folder / "bare/ketlearn.py").write_text("raise ImportError")

    def start(self, *arguments, bare=False):
        """A `bare` process has no ketlearn."""
        hidden = {"PYTHONPATH": str(self.folder / "bare")} if bare else {}
        process = subprocess.Popen(
            [Path(sys.executable).with_name("dask"), *arguments, *LOOPBACK],
            cwd=self.folder,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "2", "TMPDIR": str(self.folder)} | hidden,
        )
        self.processes.append(process)
        return process

    def add_worker(self, bare=False):
        return self.start("worker", self.address, "--no-nanny", "--nthreads", "1", bare=bare)


@contextmanager
def clustered(folder):
    cluster, card = Cluster(folder), folder / "scheduler.json"
    try:
        cluster.scheduler = cluster.start("scheduler", "--port", "0", "--scheduler-file", card, bare=True)
        while not (card.exists() and card.read_text().endswith("}")):
            assert cluster.scheduler.poll() is None
            time.sleep(0.05)
        cluster.address = json.loads(card.read_text())["address"]
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with clustered(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_worker()
        yield cluster


@pytest.fixture(params=["local", "cluster"])
def where(request):
    here = request.param == "local"
    return {"workers": 2} if here else {"scheduler": request.getfixturevalue("cluster").address}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """A busy machine with nothing byte-compiled may take long to start a worker, or to reach it."""
    monkeypatch.setattr(dask_backend, "CONNECT_SECONDS", 120)
    monkeypatch.setattr(dask_backend, "NO_WORKER_SECONDS", 120)


def command(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def options(where):
    return [f"--{name}={value}" for name, value in where.items()]


@functools.cache
def factorial(n):
    return n * factorial(n - 1) if n else 1


def reverse(steps):
    return steps[::-1] / factorial(3)


def test_online_regret_is_the_same_on_one_worker_on_two_and_on_a_cluster(cluster):
    plan = "study run online-regret --trials 3 --seed 1 --set qubits=2 --set rounds=40 --set target=pure"
    plan += " --set policy=stochastic,ogd --set losses=absolute --json"
    for name, place in enumerate([{"workers": 1}, {"workers": 2}, {"scheduler": cluster.address}]):
        printed = json.loads(command(*plan.split(), *options(place), "-o", name).stdout)
        assert (printed["total"], printed["reused"], printed["seed"]) == (6, 0, 1)
    assert len({Path(f"{name}/results.csv").read_bytes() for name in range(3)}) == 1
    assert "6 were already finished" in command(*plan.split()[:-1], "-o", 2).stdout


def test_a_users_code_and_file_reach_the_workers(where):
    Path("start.txt").write_text("7")
    settings = {"rule": ["plain", reverse], "start_file": "start.txt"}
    expected = study.run(WALK, settings, workers=1).to_csv()
    results = study.run(
        WALK, settings, progress=lambda *_: Path("start.txt").unlink(missing_ok=True), **where
    )
    assert results.to_csv() == expected


def test_an_edited_module_is_used_once_it_is_reloaded(tmp_path, monkeypatch):
    def trial(_):
        import edited

        return {"value": edited.VALUE}

    monkeypatch.syspath_prepend(tmp_path)
    own = study.Study(name="own", summary="", trial=trial, trials=4)
    for value in (1, 22):
        (tmp_path / "edited.py").write_text(f"VALUE = {value}")
        sys.modules.pop("edited", None)
        assert set(study.run(own, output="out", workers=2).table["value"]) == {value}


@pytest.mark.parametrize("late", [False, True])
def test_an_edit_shows_in_a_package_with_no_init_file(late, tmp_path, monkeypatch, request):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "lab").mkdir()
    script = "def trial(_):\n    {}\n    return dict(value=lab.rates.VALUE)"
    script = script.format("import lab.rates") if late else "import lab.rates\n" + script.format("")
    where = {"workers": 1} if late else {"scheduler": request.getfixturevalue("cluster").address}
    for value in (1, 22):
        (tmp_path / "lab/rates.py").write_text(f"VALUE = {value}")
        exec(script, names := {"__name__": "__main__"})
        own = study.Study(name="own", summary="", trial=names["trial"], trials=2)
        found = study.run(own, output="out", **where).table["value"]
        del sys.modules["lab"], sys.modules["lab.rates"]
        assert set(found) == {value}


def test_the_work_is_done_elsewhere_with_one_thread_of_blas(where):
    def look(_):
        import scipy.linalg  # noqa: F401  (it has a BLAS of its own, which may load only now)

        return os.getpid(), {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}

    for _, (process, threads) in spread(look, range(4), **where):
        assert (process != os.getpid(), threads) == (True, {1})
    with threadpoolctl.threadpool_limits(2):
        assert dict(spread(look, [0], workers=1)) == {0: (os.getpid(), {1})}
        assert look(0)[1] != {1}


def test_a_failing_trial_is_named(where):
    with pytest.raises(ZeroDivisionError) as caught:
        study.run(WALK, {"rule": {"mine": lambda _: 1 / 0}, "drift": 0}, trials=2, **where)
    assert "rule mine, drift 0.0" in caught.value.__notes__[0]


def test_an_error_that_cannot_be_sent_back_is_still_told(where):
    def trial(_):
        raise ValueError("mine", threading.Lock())

    with pytest.raises(RuntimeError, match=r"ValueError.*mine.*\nIn trial"):
        study.run(study.Study(name="own", summary="", trial=trial), **where)


def test_many_files_are_fitted_as_one_is_and_a_bad_one_loses_no_other(where):
    for name, seed in (("a", 1), ("b", 2)):
        command("state", "simulate", "ghz", "--qubits", 2, "--seed", seed, "-o", f"{name}.csv")
    Path("bad.csv").write_text("basis,outcome,count\nXX,00,many\n")
    Path("ket.txt").write_text("1 0 0 1")
    fit = ["state", "fit", "--json", "--method", "mle", "--target", "ket.txt"]
    alone = [{"file": name, **json.loads(command(*fit, name).stdout)} for name in ("a.csv", "b.csv")]
    result = command(*fit, "a.csv", "bad.csv", "b.csv", "-o", "{name}.npz", *options(where), status=2)
    first, bad, last = json.loads(result.stdout)
    assert [first, last] == alone
    assert "bad.csv, line 2" in bad["error"]
    assert bad["error"] in result.stderr
    bad, good = state.fit_many(["absent.csv", "b.csv"], "mle", **where)
    assert isinstance(bad, InputError)
    assert good.purity == state.load("b.npz").purity
    with pytest.raises(InputError, match="output of its own"):
        command(*fit, "a.csv", "b.csv", "-o", "both.npz")
    with pytest.raises(InputError, match="two outputs"):
        command(*fit, "a.csv", "./a.csv", "-o", "{name}.npz")


def test_one_file_is_fitted_without_joblib():
    code = "import sys; from ketlearn.cli.main import app; app(sys.argv[1:], standalone_mode=False)\n"
    code += "assert not {'joblib', 'threadpoolctl', 'ketlearn.study'} & set(sys.modules)"
    arguments = ["state", "fit", ROOT / "examples/james2001.csv", "--method", "linear", "--workers", "2"]
    subprocess.run([sys.executable, "-c", code, *arguments], check=True)


def test_restarts_keep_the_best_on_any_workers(where, rng):
    settings = {"gates": 4, "effort": 0.02}
    seeds = [5, *np.random.SeedSequence(5).generate_state(3).tolist()]
    for target in rng.dirichlet(np.ones(32), 30):  # until one needs its restarts
        singles = [loader.fit_distribution(target, seed=seed, **settings) for seed in seeds]
        if (best := min(singles, key=lambda model: model.kl)).kl < singles[0].kl:
            break
    assert best.kl < singles[0].kl
    for place in ({"workers": 1}, where):
        model = loader.fit_distribution(target, seed=5, restarts=4, **settings, **place)
        assert model.to_qasm() == best.to_qasm()


def test_the_command_restarts_a_loader(rng):
    given = {"qubits": 5, "gates": 4, "effort": 0.02, "holdout": 0, "restarts": 4, "workers": 1}
    samples = next(  # the first that needs its restarts
        each
        for each in rng.integers(100, size=(30, 200)) ** 2 % 31
        if loader.fit(each, **given).kl < loader.fit(each, **given | {"restarts": 1}).kl
    )
    np.savetxt("samples.csv", samples, header="x", comments="")
    command("loader", "fit", "samples.csv", *options(given), "-o", "model.npz")
    assert loader.load("model.npz").kl == loader.fit(samples, **given).kl
    with pytest.raises(InputError, match="number of restarts"):
        command("loader", "fit", "samples.csv", "--restarts", 0)


def test_a_killed_local_worker_changes_nothing():
    settings, killed = {"pause": 0.02, "length": 20_000}, []

    def kill(done, _):
        if done == 3:
            killed.append(multiprocessing.active_children()[0])
            os.kill(killed[0].pid, signal.SIGKILL)

    results = study.run(WALK, settings, trials=10, workers=2, progress=kill)
    assert killed[0].exitcode == -signal.SIGKILL
    assert results.to_csv() == study.run(WALK, settings, trials=10, workers=1).to_csv()


def test_a_task_that_kills_every_worker_ends_the_run(monkeypatch):
    monkeypatch.setattr(local, "_DEATHS", 2)
    with pytest.raises(InputError, match="keep dying"):
        list(spread(os._exit, [1, 1], workers=2))


def test_what_cannot_be_sent_is_named():
    lock = threading.Lock()
    with pytest.raises(InputError, match=r"cannot be sent.*lock"):
        list(spread(lambda _: lock.locked(), [1, 2], workers=2))


KILLED_RUN = """
import json, multiprocessing, os, signal, sys
from ketlearn import study
from tests.study.toy import WALK
def die(done, _):
    if done == 5:
        print([child.pid for child in multiprocessing.active_children()], flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
study.run(WALK, output=sys.argv[1], trials=10, progress=die, **json.loads(sys.argv[2]))
"""


def test_a_killed_run_leaves_no_worker_and_resumes(where, tmp_path):
    arguments = [sys.executable, "-c", KILLED_RUN, tmp_path, json.dumps(where)]
    killed = subprocess.run(arguments, cwd=ROOT, stdout=subprocess.PIPE, timeout=120)
    assert killed.returncode == -signal.SIGKILL
    children = json.loads(killed.stdout)  # they held the pipe, so they have ended
    assert len(children) == where.get("workers", 0)
    assert study.run(WALK, output=tmp_path, trials=10, **where).reused == 5
    assert (tmp_path / "results.csv").read_bytes() == study.run(WALK, trials=10, workers=1).to_csv()


def test_a_cluster_may_lose_a_worker_but_not_all_of_them_or_its_scheduler(tmp_path, monkeypatch):
    def run(output, trials, victim):
        def kill(done, _):
            if done == 4:
                victim.kill()
                if victim is cluster.scheduler:  # it will not answer the farewell
                    monkeypatch.setattr(dask_backend, "CONNECT_SECONDS", 3)

        return study.run(
            WALK,
            {"pause": 0.03},
            trials=trials,
            output=output,
            scheduler=cluster.address,
            progress=kill,
        )

    with clustered(tmp_path) as cluster:
        first, second = cluster.add_worker(), cluster.add_worker()
        seen = set()
        while seen != {first.pid, second.pid}:
            seen |= {pid for _, pid in spread(lambda _: os.getpid(), range(8), scheduler=cluster.address)}
        assert (
            run("one", 10, first).to_csv() == study.run(WALK, {"pause": 0.03}, trials=10, workers=1).to_csv()
        )
        assert first.wait(10) == -signal.SIGKILL
        with monkeypatch.context() as patch:
            patch.setattr(dask_backend, "NO_WORKER_SECONDS", 0.6)
            for _ in ("during a run", "from its start"):
                with pytest.raises(InputError, match="no workers"):
                    run("all", 1000, second)
        cluster.add_worker()
        with pytest.raises(InputError, match="has gone"):
            run("scheduler", 1000, cluster.scheduler)


def test_a_worker_with_another_ketlearn_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(dask_backend, "release", lambda: "older")
    with pytest.raises(InputError, match="another version of ketlearn"):
        list(spread(abs, [1], scheduler=cluster.address))


def test_a_worker_with_no_ketlearn_is_named(tmp_path):
    with clustered(tmp_path) as cluster:
        cluster.add_worker(bare=True)
        with pytest.raises(InputError, match="ketlearn, or none"):
            study.run(WALK, scheduler=cluster.address)


@pytest.mark.parametrize("listens", [False, True])
def test_an_address_with_no_scheduler_is_named(listens, monkeypatch):
    monkeypatch.setattr(dask_backend, "CONNECT_SECONDS", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if listens:
            ours.listen()
        with pytest.raises(InputError, match=r"Cannot reach a Dask scheduler at 127\.0\.0\.1"):
            list(spread(abs, [1], scheduler=f"127.0.0.1:{ours.getsockname()[1]}"))


def test_without_dask_the_install_command_is_given(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ModuleNotFoundError, match=r'pip install ".*\[dask\]"'):
        list(spread(abs, [1], scheduler="unused"))
