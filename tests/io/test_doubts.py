"""Forms that several readers share: each is read rightly, or refused as ambiguous."""

import io
import unicodedata

import pytest
from numpy.testing import assert_allclose

from ketlearn import InputError, loader, recommend, state


def samples(stream):
    return loader.read_samples(stream).values.ravel().tolist()


@pytest.mark.parametrize(
    ("content", "observed", "has_shots"),
    [
        ("basis,outcome,count\nZ,0,26.3%\nZ,1,73.7 %", [0.263, 0.737], False),
        ("basis;0;1\nZ;26,315%;73,685%", [0.26315, 0.73685], False),
        ("basis,0,1\nZ,100%,0%", [1, 0], False),
        ("basis,outcome,probability,shots\nZ,0,25%,200\nZ,1,75%,200", [50, 150], True),
        ("basis,0,1,shots\nZ,25%,75%,200", [50, 150], True),
    ],
)
def test_percentages_are_probabilities(content, observed, has_shots):
    counts = state.read_counts(io.StringIO(content))
    assert_allclose(counts.observed, [observed])
    assert counts.has_shots == has_shots


@pytest.mark.parametrize(
    ("read", "content"),
    [
        (state.read_counts, "basis,0,1\nZ,26%,74"),
        (state.read_counts, '{"n_qubits": 1, "data": [{"basis": ["H"], "counts": [900, 40]}]}'),
        (samples, "0\n0.25\n1.5\n"),
        (samples, "0,1\n5,6\n7,8\n"),
        (samples, "0,1.5\n1,0.2\n2,0.7\n3,1.1\n4,0.9\n"),
        (recommend.read_titles, "0,11,Heat\n1,12,Up\n"),
        (recommend.read_ratings, "0,1,2\n5,6,3\n7,8,4\n"),
        (recommend.read_ratings, "user,item,year\n5,6,1999\n7,8,2004\n"),
    ],
)
def test_what_could_mean_two_things_is_refused(read, content):
    with pytest.raises(InputError, match="ambiguous"):
        read(io.StringIO(content))


def test_what_the_rest_of_the_file_settles_is_read():
    assert samples(io.StringIO("0\n3\n1\n0\n")) == [0, 3, 1, 0]
    assert samples(io.StringIO("Unnamed: 0,x\n0,1.5\n1,2\n")) == [1.5, 2]
    assert samples(io.StringIO("x\n5%\n-2%\nx\n1%\n")) == [0.05, -0.02, 0.01]
    assert recommend.read_ratings(io.StringIO("0,1,2\nann,up,3\n")).users == ["ann"]
    assert not recommend.read_ratings(
        io.StringIO("user,item,year\n5,6,1999\n"), columns=["user", "item"]
    ).explicit


@pytest.mark.parametrize("value", ["(2.5)", "2.5-", "about 2.5", "2.5 kg"])
def test_a_dressed_up_first_value_is_not_dropped_as_a_header(value):
    with pytest.raises(InputError, match="line 2: the value of x"):
        samples(io.StringIO(f"x\n{value}\n1.5\n3.5\n"))


def test_a_mean_is_no_sample_though_other_statistics_follow_it():
    with pytest.raises(InputError, match="line 4: the row 'Mean' sums up"):
        samples(io.StringIO("run,x\na,1\nb,3\nMean,2\nStd,1\nMax,3\n"))


def test_an_id_is_the_same_however_its_accents_are_stored():
    content = "Zoë,a,1\n" + unicodedata.normalize("NFD", "Zoë,b,2\n")
    assert recommend.read_ratings(io.StringIO(content)).users == ["Zoë"]


@pytest.mark.parametrize("name", ["Bewertung", "Note", "calificación", "оценка", "评分", "preference"])
def test_ratings_are_known_by_other_names_only_over_numbers(name):
    assert recommend.read_ratings(io.StringIO(f"user,item,{name}\n5,6,4\n")).matrix.data.tolist() == [4]
    assert not recommend.read_ratings(io.StringIO(f"user,item,{name}\n5,6,good\n")).explicit


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32", "utf-8"])
@pytest.mark.parametrize("title", ["Измерение", "测量上"])
def test_unicode_needs_no_option_whatever_script_it_starts_in(encoding, title):
    read = loader.read_samples(io.BytesIO(f"{title}\n1.5\n2\n".encode(encoding)))
    assert (read.names, read.values.tolist()) == ((title,), [[1.5], [2]])


@pytest.mark.parametrize("rows", [3, 5000])
@pytest.mark.parametrize(("usual", "odd"), [("12", "5%"), ("5%", "12")])
def test_a_stray_percentage_is_refused_by_its_own_line(usual, odd, rows, monkeypatch):
    monkeypatch.setattr("ketlearn.io.tables.POLARS_AFTER", 0)
    monkeypatch.setattr("ketlearn.io.text.CHUNK_BYTES", 4096)
    with pytest.raises(InputError, match=f"line {rows + 2}: the value of x '{odd}' is ambiguous"):
        samples(io.StringIO("\n".join(["x", *[usual] * rows, odd, usual])))
