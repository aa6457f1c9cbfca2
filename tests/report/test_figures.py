from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose

from ketlearn import InputError, report, state
from ketlearn.report.draw_state import pool


def cells(axes):
    return np.asarray(axes.images[0].get_array())


def words(figure):
    return " ".join(" ".join(text.get_text() for text in figure.findobj(Text)).split())


def test_the_matrix_is_drawn_as_it_is_written(sound):
    real, imaginary, target_real, target_imaginary, _, real_gap, imaginary_gap, _ = report.plot_matrix(
        sound, "0+i"
    ).axes
    wanted = np.kron([[1, 0], [0, 0]], [[0.5, -0.5j], [0.5j, 0.5]])
    assert_allclose(cells(real) + 1j * cells(imaginary), sound.rho)
    assert_allclose(cells(target_real) + 1j * cells(target_imaginary), wanted)
    assert_allclose(cells(real_gap) + 1j * cells(imaginary_gap), sound.rho - wanted, atol=1e-12)
    assert real.yaxis_inverted()
    assert {text.get_position(): text.get_text() for text in target_imaginary.texts} == {
        (1.5, 0.5): "−0.500",
        (0.5, 1.5): "0.500",
    }
    assert real.images[0].get_clim() == target_imaginary.images[0].get_clim()


def test_the_corners_of_a_large_ghz_state_survive():
    real = cells(report.plot_matrix(state.named_state("ghz", 10)).axes[0])
    assert real.shape == (32, 32)
    assert_allclose(real[::31, ::31], 0.5)
    assert np.count_nonzero(real) == 4


def test_pooling_keeps_the_same_entry_of_each_matrix():
    first, second = state.random_state(7, seed=0), state.random_state(7, seed=1)
    pooled = pool([first, second], 4)
    for row, column in np.ndindex(32, 32):
        a, b = (x[4 * row : 4 * row + 4, 4 * column : 4 * column + 4].ravel() for x in (first, second))
        best = np.argmax(abs(a) + abs(b))
        assert (pooled[0][row, column], pooled[1][row, column]) == (a[best], b[best])


def test_the_spectrum_is_drawn_largest_first():
    (bars,) = report.plot_spectrum(np.diag([0.1, 0.6, 0, 0.3])).axes
    assert_allclose([bar.get_height() for bar in bars.patches], [0.6, 0.3, 0.1, 0])
    (curve,) = report.plot_spectrum(np.diag([0.09, 0.9, 0.01, 0, 0, 0, 0, 0])).axes
    assert_allclose(10 ** curve.lines[0].get_ydata(), [0.9, 0.09, 0.01])
    assert "5 under" in curve.get_xlabel()


def test_a_plot_carries_its_figures_and_warnings(james, sound):
    said = words(report.plot(james, "bell"))
    assert all(part in said for part in ("REJECTED", str(james.fidelity("bell")), "1. DV 13,441"))
    assert "REJECTED" not in words(report.plot(sound))
    assert "Not measured: X Y" in words(report.plot(state.fit(state.Counts.from_dict({"Z": [70, 30]}))))


def test_a_learner_and_a_bare_state_are_drawn():
    learner = state.OGD(1)
    learner.update(np.diag([1, 0]), 1)
    assert_allclose(cells(report.plot(learner).axes[0]), learner.rho.real)
    assert "Fidelity to + 0.5000 Purity 1.0000 Entropy in bits 0.0000 ⟨Y⟩ 1.0000" in words(
        report.plot([1, 1j], "+", expect=["y"])
    )


@pytest.mark.parametrize("qubits", [1, 3, 6])
def test_no_text_leaves_the_sheet(qubits):
    fit = state.fit(state.simulate("w", 10**6, qubits=qubits, bases=["Z" * qubits], seed=0), "linear")
    summary = replace(fit.summary(), figures={"fidelity": state.Estimate(0.5, 0.4999999, 0.5000001)})
    figure = report.plot(summary, "w", name="target" * 40, title="counts" * 40)
    box = figure.get_tightbbox()
    assert (box.min >= 0).all()
    assert (box.max <= figure.get_size_inches()).all()


def test_users_text_stays_text(tmp_path):
    title, name = "$\\frac{$ <b>&\x07\udcff 光", "$x^{$_%"
    paths = [tmp_path / f"plot.{kind}" for kind in ("svg", "PNG", "pdf")]
    report.save(paths, [1, 0], [1, 1], title=title, name=name)
    texts = list(ElementTree.parse(paths[0]).getroot().itertext())
    assert {"$\\frac{$ <b>&�� 光", f"Target: {name}", f"Fidelity to {name}"} <= set(texts)
    assert [path.read_bytes()[:4] for path in paths[1:]] == [b"\x89PNG", b"%PDF"]


def test_global_settings_are_neither_changed_nor_followed(tmp_path):
    report.save(tmp_path / "plain.svg", [1, 0])
    with matplotlib.rc_context({"text.usetex": True, "figure.facecolor": "black", "savefig.bbox": "tight"}):
        before = dict(dict.items(matplotlib.rcParams))  # reading the backend the usual way would choose one
        report.save(tmp_path / "styled.svg", [1, 0])
        assert dict(dict.items(matplotlib.rcParams)) == before
    assert (tmp_path / "plain.svg").read_bytes() == (tmp_path / "styled.svg").read_bytes()


def test_a_notebook_can_show_a_figure():
    assert report.plot_spectrum([1, 0])._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "result", "target", "message"),
    [
        ("old.txt", [1, 0], None, r"\.png, \.svg, \.pdf, \.html or \.htm"),
        ("old.png", [[1, 0, 0], [0, 1, 0]], None, "shape"),
        ("old.html", [1, 0], "bell", "on 2 qubits"),
    ],
)
def test_bad_input_leaves_the_file_alone(tmp_path, name, result, target, message):
    (path := tmp_path / name).write_text("old")
    with pytest.raises(InputError, match=message):
        report.save(path, result, target)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
