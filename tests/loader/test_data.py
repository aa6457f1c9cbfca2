import gzip
import io

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from ketlearn import InputError, loader
from ketlearn.loader.binning import split, tally
from ketlearn.loader.targets import Binning, from_distribution, from_samples

CLEAN = "date,spx,ndx\n2020-01-02,0.5,-1.25\n2020-01-03,-0.015,2\n2020-01-06,3e-2,4.5\n"
VALUES = [[0.5, -1.25], [-0.015, 2], [0.03, 4.5]]


def read(text, *columns, **options):
    return loader.read_samples(
        io.BytesIO(text if isinstance(text, bytes) else text.encode()), columns, **options
    )


@pytest.mark.parametrize("columns", [(), ("spx", "NDX")])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.rstrip(),
        "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.split()),
        "Daily returns, 2020\n\n" + CLEAN + ",,\n",
        "Daily returns,,\n,,\n" + CLEAN,
        "# made, by, hand\n" + CLEAN + "# the end\n",
        "# " + CLEAN,
        ",date,spx,ndx\n" + "".join(f"{k},{line}\n" for k, line in enumerate(CLEAN.split()[1:])),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
    ids=lambda _: "",
)
def test_a_table_as_people_save_it(text, columns):
    samples = read(text, *columns)
    assert (samples.values.tolist(), samples.names, samples.skipped) == (VALUES, ("spx", "ndx"), 0)


@pytest.mark.parametrize(
    "text",
    [
        "0.5\n-2\n3.25",
        "x\n0.5\n-2\n3.25\n\n",
        "My run 7\n\nlog return\n0.5\n# why\n-2\n3.25\n",
        "x\n0,5\n-2\n3,25\n",
    ],
)
def test_a_lone_column(text):
    samples = read(text)
    assert (samples.values.tolist(), samples.skipped) == ([[0.5], [-2], [3.25]], 0)


def test_columns_without_a_header_go_by_number():
    assert read("1,2\n3,4\n5,6\n", "2").values.tolist() == [[2], [4], [6]]


@pytest.mark.parametrize("missing", ["", ".", "NA", "n/a", "NaN", "#N/A", '""'])
@pytest.mark.parametrize(
    "form", ["x\n{0}\n1.5\n{0}\n2\n", "d,x\na,{0}\nb,1.5\nc,{0}\nd,2\n", "x;d\n{0};a\n1,5;b\n{0};c\n2;d\n"]
)
def test_missing_values_are_skipped_and_counted(form, missing):
    samples = read(form.format(missing), "x")
    assert (samples.values.tolist(), samples.skipped) == ([[1.5], [2]], 2)


@pytest.mark.parametrize("form", ["{}\n", "a,{}\n"])
def test_a_long_file_reads_exactly(form, rng):
    values = rng.normal(size=40_000) * 10.0 ** rng.integers(-8, 3, 40_000)
    samples = read("".join(form.format(cell) for cell in ["x", *values[:-1].tolist(), "NA", values[-1]]))
    assert_array_equal(samples.values[:, 0], values)
    assert samples.skipped == 1


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("", (), "is empty"),
        ("a,b\n", ("a",), "no rows"),
        (CLEAN, ("dax",), "no column named 'dax'.*spx"),
        (CLEAN, ("date",), "line 2"),
        (CLEAN + "Total,0.515,5.25\n", (), "line 5.*sums up"),
        ("a,a\n1,2\n", ("a",), "several columns"),
        ("a,b\nx,y\nz,w\n", (), "no column of numbers"),
        ("Title\nx\n1\n2\nthree\n4\n5\n", (), "line 5.*'three'"),
        ("a,b\n1,oops\n3,4\n5,6\n7,8\n", (), "line 2.*'oops'"),
        ("x\n1\ninf\n2\n3\n", (), "line 3"),
        ("d,x\na,NA\nb,.\n", ("x",), "missing value"),
    ],
)
def test_bad_tables_are_named(text, columns, message):
    with pytest.raises(InputError, match=message):
        read(text, *columns)


def test_a_name_that_is_not_unicode_is_never_garbled():
    content = "Dług,x\n1.5,3\n2.5,4\n".encode("cp1250")
    with pytest.raises(InputError, match=r"not utf-8 text near b'D.*--encoding"):
        read(content)
    assert read(content, encoding="cp1250").names == ("Dług", "x")


def test_weights_from_a_file():
    samples = read("w,x\n1,0\n7,2\n,3\n", weights="w")
    assert (samples.values.tolist(), samples.weights.tolist(), samples.skipped) == ([[0], [2]], [1, 7], 1)
    with pytest.raises(InputError, match=r"line 3.*negative"):
        read("w,x\n1,0\n-7,2\n", weights="w")


def test_parquet_and_frames(tmp_path):
    frame = pl.DataFrame({"name": ["a", "b", "c"], "x": [1.5, None, 2.0], "y": [1, 2, 3]})
    frame.write_parquet(tmp_path / "a.parquet")
    for samples in (loader.read_samples(tmp_path / "a.parquet"), loader.Samples.of(frame["x", "y"])):
        assert (samples.values.tolist(), samples.names, samples.skipped) == (
            [[1.5, 1], [2, 3]],
            ("x", "y"),
            1,
        )
    with pytest.raises(InputError, match="row 0: the value of name 'a'"):
        loader.read_samples(tmp_path / "a.parquet", "name")


def grid_for(samples, qubits, bounds):
    return from_samples(samples, loader.Figures.of_samples(samples), Binning(qubits, bounds)).grid


def on_grid(distribution, qubits=None, bounds=None):
    target = from_distribution(distribution, Binning(qubits, bounds))
    return target.grid, target.probabilities, target.outside


def axis_of(values, qubits=None, bounds=None):
    return grid_for(loader.Samples.of(values), qubits, bounds).axes[0]


def test_evenly_spaced_values_get_one_bin_each():
    assert axis_of([0, 1, 3, 2]).points.tolist() == [0, 1, 2, 3]
    assert axis_of([1, 6, 2], 3).points.tolist() == [1, 2, 3, 4, 5, 6, 7, 8]
    assert_allclose(axis_of([0.1, 0.3, 0.2], 2).points, [0.1, 0.2, 0.3, 0.4])
    assert_allclose(axis_of([0, 10, 20], 2).points, [0, 10, 20, 30])


def test_one_late_value_off_the_lattice_is_seen():
    whole = np.arange(200_000) % 6.0
    assert loader.fit(whole, 3, gates=0, holdout=0).grid[-1] == 7
    assert loader.fit(np.append(whole, 2.3), 3, gates=0, holdout=0).grid[-1] == 5


def test_many_whole_numbers_share_the_bins_evenly():
    values = np.arange(101.0)
    grid = grid_for(loader.Samples.of(values), 4, None)
    assert len(set(np.trim_zeros(tally(grid, values[:, None])[0])[1:-1])) == 1


@pytest.mark.parametrize(
    "values", [[5.0], [1e300] * 2, [0, 1e-9, 1], [-1e-300, 3e-300, 7.7e-300], [1e9, 1e9 + 0.5]]
)
@pytest.mark.parametrize("qubits", [None, 1, 5])
def test_the_default_grid_covers_everything(values, qubits):
    samples = loader.Samples.of(values)
    assert tally(grid_for(samples, qubits, None), samples.values)[1] == 0


def test_the_log_normal_on_0_to_7():
    grid, p, outside = on_grid(stats.lognorm(1, scale=np.e), 3, (0, 7))
    assert p @ np.maximum(grid.points - 2, 0) == pytest.approx(1.0622, abs=1e-4)
    assert outside == pytest.approx(0.155, abs=1e-3)


@pytest.mark.parametrize(
    "distribution", [stats.norm(3, 2), stats.Normal(mu=3, sigma=2), stats.beta(2, 5), stats.poisson(4)]
)
def test_scipy_distributions_keep_their_mean(distribution):
    grid, p, outside = on_grid(distribution)
    assert p @ grid.points == pytest.approx(distribution.mean(), rel=1e-3)
    assert outside == 0


def test_a_joint_density_keeps_its_correlation():
    grid, p, outside = on_grid(stats.multivariate_normal([0, 1], [[1, 0.6], [0.6, 1]]), (5, 4), (-5, 6))
    assert_allclose(p @ grid.points, [0, 1], atol=1e-4)
    assert np.cov(grid.points.T, aweights=p, bias=True)[0, 1] == pytest.approx(0.6, abs=1e-3)
    assert outside < 1e-4


def test_probabilities_are_normalised_and_padded():
    assert on_grid(np.arange(8), np.array([1, 2]), None)[0].shape == (2, 4)
    grid, p, _ = on_grid([1, 2, 1], None, (10, 20))
    assert (grid.points.tolist(), p.tolist()) == ([10, 15, 20, 25], [0.25, 0.5, 0.25, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: loader.fit([0.1, 0.5], 3, bounds=(2, 100)), "exclude every value"),
        (lambda: loader.fit([[0, 9], [9, 0]], 1, bounds=(0, 1)), "exclude every row"),
        (lambda: loader.fit([1, 2], bounds=(3, 0)), "lower first"),
        (lambda: loader.fit([]), "shape"),
        (lambda: loader.fit([1, 2], spacing="log"), "auto or even"),
        (lambda: loader.fit([1, 2], tails="keep"), "clip or drop"),
        (lambda: loader.fit([1, 2], tails="drop"), "Give the bounds"),
        (lambda: loader.fit([1, np.inf]), "finite"),
        (lambda: loader.fit(["a"]), "real numbers"),
        (lambda: loader.fit([1, 2], weights=[1, -1]), "negative"),
        (lambda: loader.fit([1, 2], weights=[1]), "one a row"),
        (lambda: loader.fit([1, 2], qubits=(2, 2)), "1 columns"),
        (lambda: loader.fit([1, 2], qubits=60), "limit"),
        (lambda: loader.fit([1, 2], method="best"), "grow, qgan"),
        (lambda: loader.fit([1, 2], depth=2), "no option depth"),
        (lambda: loader.fit_distribution([0.5, -0.1]), "negative"),
        (lambda: loader.fit_distribution([0, 0]), "above zero"),
        (lambda: loader.fit_distribution([1, 2, 3, 4], qubits=3), "2 qubits"),
        (lambda: loader.fit_distribution(stats.lognorm), "parameters"),
        (lambda: loader.fit_distribution(stats.uniform(), bounds=(5, 6)), "exclude all"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("weighted", [False, True])
def test_binning_matches_numpy_and_a_split_loses_nothing(rng, weighted):
    samples = loader.Samples.of(rng.normal(size=(1000, 2)), rng.random(1000) if weighted else None)
    weights = samples.weights / samples.weights.max() if weighted else None
    grid = grid_for(samples, (3, 2), [(-2, 1.5), (-1, 2)])
    expected = np.histogramdd(samples.values, (8, 4), [(-2.25, 1.75), (-1.5, 2.5)], weights=weights)[
        0
    ].ravel()
    mass, outside = tally(grid, samples.values, weights)
    assert_allclose(mass, expected)
    assert outside == pytest.approx((weights.sum() if weighted else 1000) - expected.sum())
    kept, held, rows, worth = split(grid, samples, mass, 0.2, rng)
    assert_allclose(kept + held, mass)
    assert held.sum() / mass.sum() == pytest.approx(0.2, abs=0.03)
    assert worth / rows == pytest.approx(0.75 if weighted else 1, abs=0.05)


def test_dates_as_numbers_are_no_samples_unless_asked_for(tmp_path):
    (path := tmp_path / "r.csv").write_text("Date,spx\n45292,0.5\n45293,-1\n")
    assert loader.read_samples(path).names == ("spx",)
    assert loader.read_samples(path, "date").values.tolist() == [[45292], [45293]]
