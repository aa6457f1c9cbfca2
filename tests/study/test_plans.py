import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from ketlearn import InputError, study
from ketlearn.cli.main import app
from ketlearn.study.plans import make_plan
from tests.study.toy import WALK

PLAN = '# Grüße\nstudy = "online-regret"\ntrials = 3\n[settings]\ntarget = ["pure"]\nqubits = 2\n'
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text("01,.e-[] a", max_size=6)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ratings.csv").write_text("user,item,rating\n1,1,5\n")


def command(*arguments):
    return CliRunner().invoke(app, ["study", *arguments], catch_exceptions=False).stdout


@pytest.mark.parametrize(
    "saved",
    [
        PLAN.encode("utf-8-sig"),
        PLAN.replace("\n", "\r\n").encode("utf-16"),
        PLAN.upper().replace("ONLINE-", "Online_").encode(),
        PLAN.replace("[settings]\n", "").replace('["pure"]', '"Pure"').replace("2", "2.0").encode(),
        PLAN.replace("settings", "grid").encode(),
        PLAN.replace("study", "name").encode(),
        PLAN.replace("study", "[study]\nname").replace("settings", "parameters").encode(),
        f'name = "My first try"\n{PLAN}'.encode(),
    ],
)
def test_a_plan_is_the_same_however_it_is_saved(saved, tmp_path):
    (tmp_path / "plan.toml").write_bytes(saved)
    expected = make_plan("online-regret", [("trials", 3), ("target", ["pure"]), ("qubits", 2)], None)
    assert make_plan("plan.toml", [], None).identities() == expected.identities()


@pytest.mark.parametrize(
    ("name", "line", "message"),
    [
        ("online-regert", "", "no study 'online-regert'. Did you mean 'online-regret'?"),
        ("online-regret", "qbits = 2", "no setting 'qbits'. Did you mean 'qubits'?"),
        ("online-regret", "trails = 2", "Did you mean 'trials'?"),
        ("online-regret", "[setings]\nqubits = 2", "Did you mean 'settings'?"),
        ("online-regret", 'learners = ["ogd", "rtfl"]', "Did you mean 'rftl'?"),
        ("online-regret", "workers = 2", "Give it as --workers"),
        ("online-regret", "qubits = 40", "qubits must be a whole number from 1 to"),
        ("online-regret", "qubits = 2.5", "whole number"),
        ("online-regret", "qubits = true", "whole number"),
        ("online-regret", "qubits = [2, 3]", "not an axis"),
        ("online-regret", "qubits = 2\nQubits = 3", "qubits is given twice"),
        ("online-regret", "target = []", "target has 0 values"),
        ("online-regret", 'target = ["pure", "PURE"]', "lists 'pure' twice"),
        ("online-regret", "target = pure", "line 2, column 10), in `target = pure`"),
        ("online-regret", "seed = -1", "at least 0"),
        ("online-regret", "trials = 999_999", "past the limit of 1,000,000 trials"),
        pytest.param("online-regret", "#" * 2**21, "past the limit of 1 MiB", id="long"),
        pytest.param("online-regret", "seed = " + "[" * 5000, "A plan is TOML", id="deep"),
        ("rating-error", "", "Give ratings (a file)"),
        ("rating-error", 'ratings = "absent.csv"', "Cannot read absent.csv"),
        ("rating-error", r'ratings = "C:\data\r.csv"', "single quotes"),
        *[("rating-error", f"train = {t}", "decimal comma") for t in ("0,5", '"0,5"', "[0,5]", "[0,05]")],
        ("rating-error", "train = nan", "train must be a number from"),
    ],
)
def test_a_bad_plan_is_refused_before_any_work(name, line, message, tmp_path):
    (tmp_path / "plan.toml").write_text(f'study = "{name}"\n{line}\n')
    with pytest.raises(InputError, match=re.escape(message)):
        command("run", "plan.toml", "-o", "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("online_regrt", "Did you mean 'online-regret'?"),
        ("absent.toml", "Cannot read absent.toml"),
        ("online-regret --set qubits", "has no value"),
        ("online-regret --set rounds=1,000", "no comma between its thousands"),
        ("online-regret --workers 0", "The number of workers"),
        ("online-regret ratings.csv", "reads no file"),
        ("rating-error ratings.csv --set train=0,8", "decimal comma"),
    ],
)
def test_a_bad_command_is_refused_before_any_work(arguments, message, tmp_path):
    with pytest.raises(InputError, match=re.escape(message)):
        command("run", *arguments.split(), "-o", "out")
    assert not (tmp_path / "out").exists()


def test_a_misspelt_study_key_and_settings_that_are_no_dict_are_named(tmp_path):
    (tmp_path / "plan.toml").write_text(PLAN.replace("study", "stduy"), "utf-8")
    with pytest.raises(InputError, match="Did you mean 'study' for 'stduy'"):
        study.run("plan.toml")
    with pytest.raises(InputError, match="must be a dict"):
        study.run("rating-error", "ratings.csv")


@pytest.mark.parametrize("drift", ["0, 1", "0.0,1", "[0, 1e0]", (0, 1), range(2), np.array([-0.0, 1])])
def test_the_values_of_an_axis_come_in_any_form(drift):
    assert repr(make_plan(WALK, [("Drift", drift)], None).grid.settings()["drift"]) == "(0.0, 1.0)"


def test_a_plans_files_lie_beside_it(tmp_path):
    (tmp_path / "plans").mkdir()
    (tmp_path / "plans/ratings.csv").write_text("user,item,rating\n1,1,five\n")
    (tmp_path / "plans/p.toml").write_text('study = "rating-error"\nratings = "ratings.csv"')
    with pytest.raises(InputError, match=r"^ratings\.csv.*five"):
        study.run("plans/p.toml")


@given(
    st.sampled_from(list(WALK.settings)[:4]),
    SCALARS | st.lists(SCALARS | st.lists(SCALARS, max_size=2), max_size=3),
)
def test_any_value_is_refused_or_gives_a_plan(name, value):
    try:
        plan = make_plan(WALK, [(name, value)], None)
    except InputError:
        return
    assert len(set(plan.identities())) == len(plan.grid)


def test_the_studies_are_listed_with_their_settings():
    assert [one["name"] for one in json.loads(command("list", "--json"))] == list(study.available())
    assert "rating-error" in command("list")
    assert "ratings = (required)" in command("list", "Rating_Error")
