import io

import pytest

from ketlearn import InputError, recommend


def read(text):
    return recommend.read_ratings(io.StringIO(text))


def triples(ratings):
    entries = ratings.matrix.tocoo()
    rows = zip(entries.row, entries.col, entries.data, strict=True)
    return sorted((ratings.users[user], ratings.items[item], value) for user, item, value in rows)


@pytest.mark.parametrize(
    "text",
    [
        "user,item,avg_rating,rating\na,x,3.3,5\nb,y,2.2,1\n",
        "user,item,num_ratings,stars\na,x,33,5\nb,y,22,1\n",
        "username,user_id,item,rating\nAnn,a,x,5\nAnn,b,y,1\n",
        "user,movie,movie_id,rating\na,Heat,x,5\nb,Heat,y,1\n",
        "user,artist,track,plays\na,Abba,x,5\nb,Abba,y,1\n",
        "name,dish,rating\na,x,5\nb,y,1\n",
        "name,title,rating\na,x,5\nb,y,1\n",
        "name,user,rating\nx,a,5\ny,b,1\n",
        "id,who,movie,rating\n1,a,x,5\n2,b,y,1\n",
        "id,person,thing,stars\n1,a,x,5\n2,b,y,1\n",
        "id,item,rating\na,x,5\nb,y,1\n",
        ",0,1,2\n0,a,x,5\n1,b,y,1\n",
        "#user,item,rating\na,x,5\n# c,x,2\n#checked, twice, today\nb,y,1\n",
    ],
)
def test_the_right_columns_are_taken(text):
    assert triples(read(text)) == [("a", "x", 5), ("b", "y", 1)]


@pytest.mark.parametrize("separator", [",", "\t", ";", "|", "::"])
@pytest.mark.parametrize("header", ["", "user,item,rating\n"])
def test_an_id_may_start_with_a_hash(separator, header):
    text = f"{header}#bo,x,5\nann,x,4\n#1 fan,y,3\ncy,#z,2\n".replace(",", separator)
    assert triples(read(text)) == [("#1 fan", "y", 3), ("#bo", "x", 5), ("ann", "x", 4), ("cy", "#z", 2)]


def test_a_column_for_each_item_is_refused():
    with pytest.raises(InputError, match="one rating a row"):
        read("user,Heat,Up,Jaws\nann,5,,1\nbo,4,2,5\n")


def test_an_added_rating_replaces_only_an_earlier_one():
    model = recommend.fit(read("user,item,rating,time\na,x,5,100\na,y,4,100\nb,x,3,100\n"))
    model.add_many(read("user,item,rating,time\na,x,1,50\na,y,2,150\n"))
    model.add("b", "x", 1)
    assert triples(model.ratings) == [("a", "x", 5), ("a", "y", 2), ("b", "x", 1)]


def test_split_reads_a_file():
    parts = recommend.split(io.StringIO("a,x,5\na,y,4\n"), train=0.5)
    assert [len(part) for part in parts] == [1, 1]
