import csv
import io
import re
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from ketlearn import InputError, report, state
from ketlearn.cli.main import app
from ketlearn.report import draw_bars, latex
from tests.oracles import dense


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_each_bar_and_outline_stands_at_its_entry(sound, monkeypatch):
    drawn, build = [], draw_bars._Bar.__init__
    monkeypatch.setattr(draw_bars._Bar, "__init__", lambda s, f, **k: (drawn.append(f), build(s, f, **k))[1])
    real, imaginary = report.plot_bars(sound, "0+i").axes
    bars, outlines = np.zeros((2, 2, 4, 4))
    for number, faces in enumerate(drawn):
        row, column, height = faces[1].mean(axis=0)  # the top
        bars[number // 16, round(row), round(column)] = height
        outlines[number // 16, round(row), round(column)] = faces[7, 0, 2] if len(faces) > 6 else 0
    assert_allclose(bars[0] + 1j * bars[1], sound.rho)
    assert_allclose(outlines[0] + 1j * outlines[1], np.kron([[1, 0], [0, 0]], [[0.5, -0.5j], [0.5j, 0.5]]))
    assert real.get_xticklabels()[1].get_text() == "⟨01|"
    assert real.get_zlim() == imaginary.get_zlim()


def test_the_users_own_axes_keep_their_style(james):
    with matplotlib.rc_context({"axes.prop_cycle": "cycler(color=['#00ff00'])", "axes.labelsize": 21}):
        figure = Figure()
        solid, flat = figure.add_subplot(121, projection="3d"), figure.add_subplot(122)
        assert report.plot_bars(james, "bell", ax=solid, part="imag") is figure
        assert report.plot_paulis(james, "bell", ax=flat) is figure
    assert figure.axes == [solid, flat]
    assert [label.get_text() for label in solid.get_yticklabels()] == ["|HH⟩", "|HV⟩", "|VH⟩", "|VV⟩"]
    assert (flat.patches[0].get_facecolor(), flat.yaxis.label.get_size()) == ((0, 1, 0, 1), 21)
    with pytest.raises(InputError, match="projection='3d'"):
        report.plot_bars(james, ax=flat)
    with pytest.raises(InputError, match="plain axes"):
        report.plot_paulis(james, ax=solid)


def test_pauli_bars_are_the_fits_means_and_intervals(sound):
    (axes,) = report.plot_paulis(sound, "0+i").axes
    labels = [label.get_text() for label in axes.get_xticklabels()]
    assert sorted(labels) == sorted(dense.words("IXYZ", 2))[1:]
    means, (solid, outline, errors) = [sound.expect(label) for label in labels], axes.containers
    assert_allclose(solid.datavalues, means)
    assert_allclose(outline.datavalues, [label in ("ZI", "IY", "ZY") for label in labels], atol=1e-12)
    assert_allclose([line[:, 1] for line in errors[2][0].get_segments()], [[e.low, e.high] for e in means])


def test_many_qubits_show_their_largest_strings_and_no_3d_bars():
    (axes,) = report.plot_paulis(ghz := state.named_state("ghz", 6)).axes
    assert_allclose(np.abs(axes.containers[0].datavalues), np.ones(63))  # its stabilisers
    with pytest.raises(InputError, match="up to 32"):
        report.plot_bars(ghz)


def test_photons_keep_their_letters_through_saving(james, sound, tmp_path):
    james.save(tmp_path / "photons.npz")
    tracker = state.Tracker(1)
    for letter in "HVDR":
        tracker.update_projector(letter, 100)
    tracker.save(tmp_path / "tracker.npz")
    assert "<HV|" in str(state.load(tmp_path / "photons.npz"))
    assert "<V|" in str(state.load(tmp_path / "tracker.npz"))
    assert "<01|" in str(sound)
    assert report.plot_matrix(sound, levels="ge").axes[0].get_yticklabels()[1].get_text() == "⟨ge|"


def test_kwiats_files_are_of_photons(real_data):
    assert "<HV|" in str(
        state.fit(state.read_counts(real_data / "kwiat_two_detector/bell_psi_data.txt"), "mle")
    )


@pytest.mark.parametrize(("dims", "last"), [((2, 3), "12"), ((3, 3), "22"), ((5,), "4"), ((3, 2, 3), "212")])
def test_qudits_are_named_by_their_levels(dims, last):
    truth = state.random_state(dims, rank=1, seed=0)
    counts = state.simulate(truth, 400, dims=dims, noise=0.1, seed=0)
    fit = state.fit(counts, "linear")
    facts = fit.summary(truth).to_json()
    assert (facts["dims"], "concurrence" in facts) == (list(dims), False)
    assert report.Residuals(fit).name(counts.observed.size - 1) == f"{'Z' * len(dims)} {last}"
    real = report.plot_matrix(fit).axes[0]
    assert_allclose(real.images[0].get_array(), fit.rho.real)
    assert real.get_yticklabels()[-1].get_text() == (f"⟨{last}|" if len(dims) < 3 else "⟨21…|")
    with pytest.raises(InputError, match="of qubits"):
        report.plot_paulis(fit)
    if dims == (2, 3):
        assert "<title>Qubit-qutrit state" in report.page(fit, truth)
        assert report.plot_bars(truth, dims=dims).axes[0].get_yticklabels()[-1].get_text() == "|12⟩"


def test_the_leaked_share_is_reported(sound):
    summary = state.fit(replace(sound.counts, leaked=2000), "linear").summary()
    assert summary.to_json()["leaked_share"] == pytest.approx(0.1)
    assert summary.statements["Leakage"].text.startswith("10%, 2,000 shots,")


def test_print_is_the_commands_summary_and_a_notebook_shows_the_matrix(james, james_file):
    assert f"{james}\n" == run("state", "fit", james_file, "--circular=-i", "--method=mle")
    page = ElementTree.fromstring(james.summary([1, 0, 0, 1], name="<b>$x$")._repr_html_())
    figures, real, imaginary = page.iter("table")
    assert f"{james.fidelity('bell')} to <b>$x$" in "".join(figures.itertext())
    shown = [[float(cell.text.replace("−", "-")) for cell in part.iter("td")] for part in (real, imaginary)]
    assert_allclose([1, 1j] @ np.array(shown), james.rho.ravel(), atol=1e-3)


def test_a_table_holds_the_figures_and_the_warning(james, sound):
    table = report.table({"=1+1": james, "b": sound}, "bell", expect=["ZZ"])
    frame, rows = table.to_polars(), list(csv.DictReader(io.StringIO(table.to_csv())))
    wanted = james.fidelity("bell")
    assert frame.row(0) == ("=1+1", "fidelity", wanted.value, wanted.low, wanted.high, "model rejected")
    assert (rows[0]["label"], rows[-1]["figure"], rows[-1]["warning"]) == ("'=1+1", "<ZZ>", "")
    assert [float(row["low"]) for row in rows] == frame["low"].to_list()
    assert rf"=1+1$^\dagger$ & {latex.estimate(wanted)} &" in table.to_latex()
    assert report.table({"visibility": 0.5}).rows() == [
        {"figure": "visibility", "value": 0.5, "low": None, "high": None}
    ]


@given(st.text("\\{}$&#^_%~[*<>|-`a \nΦ"))
def test_users_text_is_no_latex(words):
    ours = r"\$(\\(backslash|sim|Phi)|[<>|])\$|\\[#$%&_{}]|\\\^\{\}|\{[*[`]?\}"
    assert set(re.sub(ours, "", latex.text(words))) <= set("-a ")


def test_the_command_writes_figures_for_a_paper(james_file, tmp_path):
    bars, paulis, table, saved = (tmp_path / name for name in ("b.pdf", "p.svg", "t.tex", "s.npz"))
    run(
        "state",
        "fit",
        james_file,
        "--circular=-i",
        "--target=bell",
        "--bars",
        bars,
        "--table",
        table,
        "-o",
        saved,
    )
    run("show", saved, "--paulis", paulis)
    assert bars.read_bytes().startswith(b"%PDF")
    assert {"XX", "95% interval"} <= set(ElementTree.parse(paulis).getroot().itertext())
    assert "Fidelity & $0.96" in table.read_text()
    with pytest.raises(InputError, match=r"\.csv or \.tex"):
        run("state", "fit", james_file, "--table", tmp_path / "t.doc")


def test_labels_share_one_table(tmp_path):
    rows = [
        f"{label},{basis},{n},{100 - n}"
        for label, z in (("up", 99), ("down", 1))
        for basis, n in zip("XYZ", (50, 50, z), strict=True)
    ]
    (source := tmp_path / "two.csv").write_text("\n".join(["sample,basis,0,1", *rows, ""]))
    run("state", "fit", source, "--by=sample", "--target=0", "--workers=1", "--table", tmp_path / "t.csv")
    found = csv.DictReader(io.StringIO((tmp_path / "t.csv").read_text()))
    assert [(r["label"], round(float(r["value"]))) for r in found if r["figure"] == "fidelity"] == [
        ("up", 1),
        ("down", 0),
    ]


def test_a_shadow_gives_pauli_bars_and_a_table_with_its_own_intervals():
    shadow = state.Shadow.from_dict({"ZZZZ": {"0000": 80, "0100": 20}, "XXXX": {"0000": 50, "1000": 50}})
    (axes,) = report.plot_paulis(shadow, "0000", strings=["Z0Z1", "X0"]).axes
    means, wanted, _ = axes.containers
    assert (list(means.datavalues), list(wanted.datavalues)) == (pytest.approx([0.6, 0]), [1, 0])
    (row,) = report.table(shadow, expect=["Z0Z1"]).rows()
    assert (row["value"], row["low"]) == (pytest.approx(0.6), shadow.expect("Z0Z1").low)
    for call, advice in (
        (report.plot_paulis, "strings="),
        (report.table, "expect="),
        (report.plot, "state.fit"),
    ):
        with pytest.raises(InputError, match=advice):
            call(shadow)
