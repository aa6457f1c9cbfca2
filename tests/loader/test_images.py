import io
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from typer.testing import CliRunner

from ketlearn import InputError, loader
from ketlearn.cli.main import app
from ketlearn.io.images.write import write_table
from ketlearn.loader import images
from ketlearn.loader.images.codec import Codec
from ketlearn.loader.images.scores import Judge

LABELS = np.arange(240) % 2


def strokes(seed):
    """Bars of many places and widths: lying for class 0, and standing for class 1."""
    rng = np.random.default_rng(seed)
    places, widths = rng.uniform(2, 5, (240, 1)), rng.uniform(1, 3, (240, 1))
    bars = np.exp(-((np.arange(8) - places) ** 2) / widths)[:, :, None] * np.ones(8)
    bars[1::2] = bars[1::2].swapaxes(1, 2).copy()
    return (bars * rng.uniform(0.8, 1, bars.shape)).astype(np.float32)


@pytest.fixture(scope="module")
def model():
    return images.fit(strokes(0), LABELS, steps=300)


@pytest.mark.parametrize("generator", ["quantum", "classical"])
def test_training_draws_varied_images_of_the_class_asked_for(model, generator):
    least = {"quantum": 0.95, "classical": 0.78}[generator]  # over seeds, 0.995(7) and 0.89(3); chance is 0.5
    right = []
    for label in (0, 1):
        drawn = model.draw(label, 200, seed=1, generator=generator)
        standing = drawn.mean(1).var(1) > drawn.mean(2).var(1)
        right.append(np.mean(standing == label))
    assert np.mean(right) > least  # one class alone scatters by 0.06 in the classical generator
    assert model.scores[generator].accuracy > least
    assert 0.6 < model.scores[generator].spread < 1.5


def test_the_twins_are_of_a_size(model):
    assert model.parameters["quantum"] == 2 * 2 * 80 * 5
    assert model.parameters["classical"] == pytest.approx(model.parameters["quantum"], rel=0.02)


def test_shots_approach_exact_draws(model):
    exact = model.draw(0, 5, seed=1)
    assert_allclose(model.draw(0, 5, seed=1, shots=10**12), exact, atol=0.01)
    assert abs(model.draw(0, 5, seed=1, shots=100) - exact).max() > 0.1


def test_a_saved_model_draws_the_same(model, tmp_path):
    model.save(tmp_path / "m.npz")
    again = images.load(tmp_path / "m.npz")
    assert again.scores == model.scores
    for name in model.generators:
        assert_array_equal(*(m.draw("1", 3, seed=2, generator=name) for m in (model, again)))


def test_a_seed_fixes_the_training_and_no_labels_are_one_class():
    first, same, other = (images.fit(strokes(0)[:20], depth=2, steps=2, seed=seed) for seed in (1, 1, 2))
    assert_array_equal(first.draw("all", seed=0), same.draw("all", seed=0))
    assert not np.array_equal(first.draw("all", seed=0), other.draw("all", seed=0))


def test_the_judge_sees_copies_collapse_and_wrong_classes():
    training, held_out, fresh = strokes(0), strokes(1), strokes(2)
    judge = Judge(training, held_out, LABELS)
    honest = judge.score(fresh, LABELS)
    assert (honest.accuracy, honest.spread, honest.distance) == pytest.approx((1, 1, 1), abs=0.1)
    assert judge.score(training, LABELS).distance < 0.02
    assert judge.score(fresh[LABELS], LABELS).spread < 0.01
    assert judge.score(fresh, 1 - LABELS).accuracy == 0
    assert Judge(training, held_out, np.arange(240) // 120).real.accuracy < 0.7


def test_the_codec_keeps_images_of_few_pixels(rng):
    small = rng.random((100, 4, 4), np.float32)
    codec = Codec.fit(small, 31)
    assert np.mean(codec.encode(small) ** 2) == pytest.approx(1, rel=1e-4)
    assert_allclose(codec.decode(codec.encode(small)), small, atol=1e-5)


def test_a_picture_is_centred_with_its_rows_on_the_upper_qubits():
    picture = images.fit_picture([[0, 3, 0, 0, 0, 0], [0, 0, 0, 0, 0, 1]], steps=600, frames=4)
    assert_allclose(picture.model.probabilities[[2, 14]], [0.75, 0.25], atol=0.01)
    assert [frame.step for frame in picture.frames] == [0, 2, 35, 600]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: images.fit(strokes(0)[:9], LABELS[:9]), "class '1' has 4"),
        (lambda m: images.fit(strokes(0), LABELS[1:]), "239 labels"),
        (lambda m: images.fit(strokes(0), np.arange(240)), "limit"),
        (lambda m: images.fit(np.ones((20, 4, 4))), "all the same"),
        (lambda m: images.fit(strokes(0) * np.nan), "finite"),
        (lambda m: images.fit_picture(np.zeros((4, 4))), "blank"),
        (lambda m: m.draw(5), "Choose from '0, 1'"),
        (lambda m: m.draw(0, 0), "number of images"),
    ],
)
def test_bad_input_is_refused(model, call, message):
    with pytest.raises(InputError, match=message):
        call(model)


def run(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_the_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with (tmp_path / "bars.csv").open("wb") as stream:
        write_table(stream, (255 * strokes(0)).astype(np.uint8), ["flat", "tall"] * 120)
    loaded = json.loads(
        run("loader images load bars.csv --label tall --steps 50 -o p.npz --plot p.png --json")
    )
    assert loaded["kl"] == loader.load("p.npz").kl < loaded["frames"][0]["kl"]
    trained = run("loader images train bars.csv --depth 2 --steps 2 -o g.npz --plot g.png")
    assert "Classical" in trained
    assert run("show g.npz") == trained
    assert Image.open("p.png").width > Image.open("g.png").height > 100
    drawn = images.read_images(io.StringIO(run("loader images draw g.npz --label tall -n 3")))
    assert (drawn.pixels.shape, drawn.labels.tolist()) == ((3, 8, 8), ["tall"] * 3)
    run("loader images draw g.npz -n 3 -o new.png")
    assert Image.open("new.png").size == (24, 16)
    with pytest.raises(InputError, match="is an input"):
        run("loader images train bars.csv -o bars.csv")
