import gzip
import io

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp

from ketlearn import InputError
from ketlearn.recommend import Ratings, read_ratings, read_titles

ROWS = [("007", "01", 4.5), ("7", "1", 0.0), ("7", "01", -1.0), ("é", "1", 3.0)]


def triples(ratings):
    cells = ratings.matrix.tocoo()
    return {
        (ratings.users[u], ratings.items[i], v) for u, i, v in zip(*cells.coords, cells.data, strict=True)
    }


def read(text, encoding="utf-8", **options):
    return read_ratings(io.BytesIO(text.encode(encoding)), **options)


def lines(separator, rows=ROWS):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("separator", [",", "\t", ";", "|", "::", " ", "   ", ", "])
@pytest.mark.parametrize("header", [(), ("userId", "MOVIE_ID", "Rating"), ("who", "what", "howgood")])
def test_every_separator_with_or_without_a_header(separator, header):
    text = lines(separator, [header, *ROWS])
    assert triples(read(text)) == set(ROWS)
    assert triples(read("Ratings\n\n" + text.replace("\n", "\r\n\r\n"))) == set(ROWS)


@pytest.mark.parametrize(
    "text",
    [
        "Ratings, exported 2024\nrating,note,item,user\n"
        + "".join(f'{v},"a, b",{i},{u}\n' for u, i, v in ROWS),
        "user;item;rating\n" + lines(";").replace(".", ","),
        lines("::").replace(".", ","),
        "# user item rating\n" + lines(" "),
        ",user,item,rating\n" + lines(",", [(n, *row) for n, row in enumerate(ROWS)]),
        ",who,what,howgood\n" + lines(",", [(n, *row) for n, row in enumerate(ROWS)]),
        "user,item,rating\n" + lines(",", ROWS[:2]) + "user,item,rating\n" + lines(",", ROWS[2:]),
    ],
)
def test_tables_as_people_save_them(text):
    assert triples(read(text)) == set(ROWS)


@pytest.mark.parametrize("header", ["", "user,item\n", "user,item,genre\n"])
def test_no_values(header):
    rows = [(u, i, "x")[: 2 + ("genre" in header)] for u, i, _ in ROWS]
    ratings = read(header + lines(",", rows) + header)
    assert not ratings.explicit
    assert triples(ratings) == {(u, i, 1) for u, i, _ in ROWS}


@pytest.mark.parametrize("time", ["1365029107", "2013-04-03 22:45:07"])
def test_a_third_column_of_times_is_no_rating(time):
    ratings = read(f"a,b,{time}\nc,d,{time}\n")
    assert not ratings.explicit
    assert ratings.times.tolist() == [1365029107] * 2


def test_the_latest_duplicate_counts():
    by_order, by_time = read("a,x,1\na,x,2\nb,x,3\na,x,4\n"), read("a,x,1,5\na,x,2,9\nb,x,3,1\na,x,4,7\n")
    assert (triples(by_order), by_order.duplicates) == ({("a", "x", 4), ("b", "x", 3)}, 2)
    assert (triples(by_time), by_time.times.tolist()) == ({("a", "x", 2), ("b", "x", 3)}, [9, 1])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_late_accents_stay_distinct(encoding, monkeypatch):
    monkeypatch.setattr("ketlearn.io.text.CHUNK_BYTES", 4096)
    assert read("a,b,1\n" * 5000 + "é,b,1\nè,b,1\n", encoding).users == ["a", "é", "è"]


def test_undecodable_ids_are_refused_rather_than_changed():
    data = "Иван,b,1\nЮля,b,2\n".encode("cp1251")
    for damaged in data, "é,b,1\n".encode() + b"\xff,b,1\n", b"\x81,b,1\n":
        with pytest.raises(InputError, match="name its encoding"):
            read_ratings(io.BytesIO(damaged))
    assert read_ratings(io.BytesIO(data), encoding="cp1251").users == ["Иван", "Юля"]
    with pytest.raises(InputError, match="unknown encoding"):
        read_ratings(io.BytesIO(data), encoding="klingon")


@pytest.mark.parametrize(
    ("title", "encoding"), [("Dług", "cp1250"), ("Příběh", "cp1250"), ("Amélie", "cp1252")]
)
def test_a_code_page_is_never_guessed(title, encoding):
    data = f"item,title\n1,{title}\n".encode(encoding)
    with pytest.raises(InputError, match=f"--encoding.*{encoding}"):
        read_titles(io.BytesIO(data))
    assert read_titles(io.BytesIO(data), encoding=encoding) == {"1": title}


@pytest.mark.parametrize("header", ["", "n,who,what,howgood\n"])
@pytest.mark.parametrize("index", [range(6), range(1, 7), [7, 2, 31, 4, 19, 0], [0, 1, 2, 3, 4, 0]])
def test_row_numbers_do_not_pass_for_users(header, index):
    rows = [(101, 11, 5), (101, 12, 4), (102, 11, 1), (102, 13, 2), (103, 11, 3), (103, 12, 5)]
    text = header + lines(",", [(n, *row) for n, row in zip(index, rows, strict=True)])
    with pytest.raises(InputError, match=r"ambiguous .* row numbers .*--columns 2,3,4"):
        read(text)
    assert triples(read(text, columns=[1, 2, 3])) == {(str(u), str(i), v) for u, i, v in rows}


def test_a_spreadsheets_serials_are_dates():
    assert read("user,item,rating,date\na,x,5,46082.5\n").times.tolist() == [1772366400]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a\nb\n", "one column"),
        ("user,item,rating\n", "no ratings"),
        ("a,b,1\nc,d,nan\ne,f,2\n", "line 2: the rating 'nan' is not a finite"),
        ("a,b,nan\nc,d,1\ne,f,2\ng,h,3\n", "line 1: the rating 'nan'"),
        ("1,2,x\n3,4,1\n5,6,2\n", "line 1: the rating 'x'"),
        ("a,b,1\nc,d,\n", "line 2: the rating is empty"),
        ("a,b,\nc,d,1\ne,f,2\n", "line 1: the rating is empty"),
        ("a,b,1\nc,d,2\ne,f\n", "line 3"),
        ("a,b\nc,d,2\ne,f,3\n", "line 1: .* 2 of the 3"),
        ("a,b,1\n,d,2\n", "line 2: the user is empty"),
        ("user,item,rating\na,b,1e300\n", "line 2: the rating is past"),
        ("user,a,b,c,d,e\nann,1,2,3,4,5\n", "one rating a row"),
    ],
)
def test_bad_tables(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_an_id_has_one_spelling():
    assert triples(read("Ann Lee,7.0,1\nAnn\xa0Lee ,8.0,2\n")) == {("Ann Lee", "7", 1), ("Ann Lee", "8", 2)}
    assert read("a,2.0,1\nb,2,1\n").items == ["2.0", "2"]


def test_chosen_columns():
    text = lines(",", [(v, "x", i, u) for u, i, v in ROWS])
    assert triples(read(text, columns=[3, 2, 0])) == set(ROWS)
    assert triples(read("a,b,c,d\n" + text, columns=["d", "c", "a"])) == set(ROWS)
    with pytest.raises(InputError, match="no column 'z'"):
        read("a,b,c,d\n" + text, columns=["z", "c"])


def test_frames_parquet_and_gzip(tmp_path):
    frame = pl.DataFrame(ROWS, ["user_id", "item_id", "stars"], orient="row")
    frame.write_parquet(tmp_path / "r.parquet")
    (tmp_path / "r.gz").write_bytes(gzip.compress(lines(",").encode()))
    pandas = pytest.importorskip("pandas").DataFrame(ROWS)
    as_text = frame.cast(pl.String).select("stars", "item_id", "user_id")
    for source in frame, frame.lazy(), as_text, pandas, tmp_path / "r.parquet", tmp_path / "r.gz":
        assert triples(read_ratings(source)) == set(ROWS)


def test_matrices_keep_stored_zeros():
    ratings = read_ratings(sp.coo_array(([0.0, 2.0], ([0, 2], [1, 0]))))
    assert (triples(ratings), ratings.users) == ({(0, 1, 0), (2, 0, 2)}, [0, 1, 2])


@pytest.mark.parametrize("step", [1, -(10**12)])
def test_long_integer_columns_match_lists(rng, step):
    users, items, values = rng.integers(300, size=(3, 20_000))
    fast, slow = (
        Ratings.from_columns(cast(users * step), cast(items), values) for cast in (np.asarray, list)
    )
    assert (fast.users, fast.items) == (slow.users, slow.items)
    latest = dict(zip(zip(users * step, items, strict=True), values, strict=True))
    assert triples(fast) == {(*pair, value) for pair, value in latest.items()}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (([1, 2], [1]), "2 users, 1 items"),
        (([], []), "no ratings"),
        (([1, None], [1, 2]), "users, at index 1"),
        (([1, 2], [1, np.nan]), "items, at index 1"),
        (([1], [1], [np.inf]), "finite"),
        (([1], [1], ["good"]), "'good'"),
        (("ab", "cd"), "one column"),
    ],
)
def test_bad_columns(columns, message):
    with pytest.raises(InputError, match=message):
        Ratings.from_columns(*columns)


@pytest.mark.parametrize(
    "text",
    [
        'movieId,title,genres\n01,"Good, The",a|b\n1,Up,c|d\n',
        "01::Good, The::a|b\n1::Up::c|d\n",
        "title\tid\nGood, The\t01\nUp\t1\n",
        'Title,,\nid,title\n01,"Good, The"\n1,Up\n',
        "01|Good, The|1966\n1|Up|2009\n",
    ],
)
def test_titles(text):
    assert read_titles(io.StringIO(text)) == {"01": "Good, The", "1": "Up"}


def test_real_files(real_data, movielens):
    assert (len(movielens), movielens.matrix.shape) == (100_836, (610, 9724))
    folder = real_data.parent / "ratings" / "movietweetings-100k"
    ratings = read_ratings(folder / "ratings.dat", titles=folder / "movies.dat")
    assert sum(ratings.items[column].startswith("0") for column in ratings.matrix.indices) == 39_494
    assert np.count_nonzero(ratings.matrix.data == 0) == 12
    assert ratings.titles["0002844"].startswith("Fantômas")
