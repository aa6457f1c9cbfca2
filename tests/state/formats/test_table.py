import bz2
import gzip
import io
import lzma

import pytest
from numpy.testing import assert_allclose

from ketlearn import InputError
from ketlearn.state import read_counts

pytestmark = pytest.mark.usefixtures("both_paths")

CLEAN = "basis,outcome,count\nXZ,00,480\nXZ,01,1520\nZY,10,7\n"
EXPECTED = {"XZ": {"00": 480, "01": 1520}, "ZY": {"10": 7}}
REMARKS = "basis,outcome,count,remark\nXZ,00,480,{}\nXZ,01,1520,\nZY,10,7,fine\n"
NOON = 1772366400  # on 1 March 2026, which is day 46082 of a spreadsheet
SAVED = {
    **{f"separator {mark!r}": CLEAN.replace(",", mark) for mark in [";", "\t", "|", " ", "   ", ", ", " ; "]},
    **{f"line end {end!r}": CLEAN.replace("\n", end) for end in ["\r\n", "\r", "\r\r\n", "\n\n", ",\n"]},
    **{
        encoding: REMARKS.format("Größe µ").encode(encoding)
        for encoding in ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
    },
    "gzip": gzip.compress(CLEAN[:25].encode()) + gzip.compress(CLEAN[25:].encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "R's row numbers": '"basis" "outcome" "count"\n"1" "XZ" "00" 480\n"2" "XZ" "01" 1520\n"3" "ZY" "10" 7',
    "wrapped header": CLEAN.replace("basis", '"Pauli\nbasis"'),
    "no last line end": CLEAN.strip(),
    "letter case": CLEAN.swapcase(),
    "quotes": '"basis","outcome","count"\n"XZ","00","480"\n"XZ", "01", "1,520"\n"Z,Y","10","7"',
    "synonyms": CLEAN.replace("basis,outcome,count", "Pauli basis,Bit string,Shots"),
    "titles": "Run 7, basis and outcome counts\nShots,1000\n,,\n# basis, outcome\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments": CLEAN.replace("\nZY", '\n#XZ,11,5\n  # a, "quote\nZY'),
    "empty rows": CLEAN + ",,\n  \n,,,,\n",
    "total": CLEAN + "Total,,2007\n",
    "savetxt": "# basis outcome count\nXZ 00 4.800000000000000000e+02\nXZ 01 1.52e3\n# late\nZY 10 7",
    "index column": ",basis,outcome,count\n0,XZ,00,480\n1,XZ,01,1520\n2,ZY,10,7",
    "numbered rows": "run,basis,outcome,count\n#1,XZ,00,480\n#2,XZ,01,1520\n#3,ZY,10,7",
    "remark on two lines": REMARKS.format('"one, ""two""\n# three"'),
    "remark with an inch mark": REMARKS.format('2" lens'),
    "remark left off": REMARKS.replace(",{}", ""),
    "repeated header": CLEAN.replace("ZY", "\ufeffbasis,outcome,count\nZY"),
    "other header": CLEAN.replace("ZY,10,7", "Count;Basis;Outcome\n7;ZY;10"),
    "then wide": CLEAN.replace("ZY,10,7", "basis,00,01,10,11\nZY,0,0,7,0"),
    "kept as text": CLEAN.replace(",00", ',="00"').replace(",01", ",'01"),
    "floats": "basis,outcome,count\nXZ,0.0,480.0\nXZ,1.0,1520.0\nZY,10.0,7.0",
    "grouped digits": "basis;outcome;count\nXZ;00;480,0\nXZ;01;1.520\nZY;10;7",
    "grouped by spaces": CLEAN.replace("1520", "1\u00a0520"),
    "listed twice": CLEAN.replace("1520", "1000") + "XZ,01,520\nYY,00,0",
    "probability and shots": "basis,outcome,p,shots\nXZ,00,.24,2000\nXZ,01,.76,2000\nZY,10,1,7",
    "wide with gaps": "basis,00,01,10\nXZ,480,1520,\nZY,,,7\nYY,,,",
    "wide fractions": "basis,00,01,10,11,shots\nXZ,.24,.76,0,0,2000\nZY,0,0,7,0,7",
}


@pytest.mark.parametrize("way", SAVED)
def test_file_as_people_save_it(way, counts_of, nonzero):
    assert nonzero(counts_of(SAVED[way])) == EXPECTED


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("XZ,00,-1", "negative"),
        ("XZ,00,NaN", "not a finite number"),
        ("XZ,00,inf", "not a finite number"),
        ("XZ,00,1e999", "not a finite number"),
        ("XZ,00,", "empty"),
        ("XZ,00,#DIV/0!", "not a finite number"),
        ("#N/A,00,1", "unknown letter"),
        ("XZ,000,1", "has 3 bits"),
        ("XZ,0a,1", "not a string of bits"),
        ("XZ,,1", "not a string of bits"),
        ("XQ,00,1", "unknown letter"),
        (",00,1", "empty"),
        ("XZZ,000,1", "other qubits"),
        ("XI,0,1", "other qubits"),
        ("XZ,00", "columns"),
        ("XZ,00,12,5", "columns"),
        ("Second run", "columns"),
        ('XZ,"00,1', "quote"),
    ],
)
def test_bad_line_is_named(line, cause, counts_of):
    with pytest.raises(InputError, match=f"line 6: .*{cause}"):
        counts_of(f"{CLEAN}\n{line}\nZZ,00,1\nQQ,00,1\n")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("basis,outcome,count\n", "no rows"),
        ("a,b\n1,2", "no header"),
        ("XQ,00,5\nXX,00,5", "no header"),
        ("Z,1,0\nX,1,1", "no header"),
        (b"PK\x03\x04\x14\x00\n", "workbook"),
        (bytes(100), "not a text file"),
        pytest.param(gzip.compress(CLEAN.encode())[:-12], "Cannot read", id="gzip cut short"),
        ("basis,outcome,Anzahl\nXX,00,480", "ambiguous whether the column 'Anzahl'"),
        ("basis,outcome,count,counts\nXX,00,1,2", "either of the columns"),
        ("setting;counts\nHH;34.749\nHV;324", "line 2: .*ambiguous"),
        ("setting\tcounts\nHV\t324\nHH\t34,749", "line 3: .*ambiguous"),
        ("basis,outcome,count\nXXX,01,1", "has 2 bits"),
        ("basis,00,01,02,11\nXX,1,1,1,1", "'02'"),
        ("basis,00,01,1O,11\nXX,1,1,1,1", "ambiguous whether '1O'"),
        ("basis,00,01,,11\nXX,1,1,1,1", "ambiguous whether 'column 4'"),
        ("basis,outcome,Anzahl\nXX,00,480\nXX,01", "ambiguous whether the column 'Anzahl'"),
        ("96,1,2,3,4,5,6,83\n", "--columns"),
        ("1,0,5,1,0\n1,0,5,7,9\n", "line 2: .*normalised kets"),
        ("basis,00,01,1,11\nXX,1,1,1,1", "name one outcome"),
        ("basis,00,01,10,11\nXX,1,1,1,1\nXY,1,1", "line 3"),
        ("basis,0,1,accidentals\nX,1,1,1", "a row for each outcome"),
        ("setting,counts,exposure\nHH,5,0", "line 2: .*no exposure"),
        ("setting,counts,time\nHH,5,10\nHV,5,5", "line 3: .*Name it exposure"),
        ("setting,counts,s1,s2,window\nHH,5,9,9,3", "window_ns"),
        ("setting,counts,window_ns\nHH,5,3", "singles"),
        (CLEAN + "setting,counts\nHH,5", "line 6: .*projectors"),
        (REMARKS.format('"open').replace("fine", 'shut"'), "line 2: .*quote"),
        ("basis,0,1\nXX,1956,44\nZZ,1965,35", "parities"),
        ("basis,c0,c1\nXX,0,1\nXX,1,1", "a bit each"),
        ("basis,c2,c1,c0,count\nXXZ,0,1,1,7", "a bit each"),
        ("basis,0,1,2\nXX,5,80,15", "do not name outcomes"),
        ('{"basis": "XX", "c0": 0, "c1": 1}', "a bit each"),
        ("basis,outcome,count\nXX,0,1956\nXX,1,44\nZZ,0,1965\nZZ,1,35", "parities"),
        ("basis,outcome,outcome_b\n" + "XX,1,b\nZZ,0,b\n" * 40, "bits of some qubits"),
        ('{"XX": {"+": 0.98, "-": 0.02}, "YY": {"+": 0.01, "-": 0.99}}', "parities"),
        (f"basis,outcome\n{'X' * 30},{'0' * 30}", "30 qubits is past the limit of 12"),
    ],
)
def test_doubt_is_refused_with_its_cause(content, cause, counts_of):
    with pytest.raises(InputError, match=cause):
        counts_of(content)


def test_exposures_efficiencies_and_accidentals(rows_of):
    rows = rows_of("Setting;Coincidences;Integration time (ms);eff1;eff2;Acc\nHV;5;500;0,5;0,8;1,25")
    assert_allclose([rows.count, rows.exposure, rows.accidentals], [[5], [0.2], [1.25]])


@pytest.mark.parametrize(("name", "window"), [("window (ns)", 3), ("window", 3e-9)])
def test_accidentals_from_singles(name, window, rows_of):
    rows = rows_of(f"setting,counts,exposure,singles_a,singles_b,{name}\nHV,90,10,500000,400000,{window}")
    assert_allclose(rows.accidentals, [50_000 * 40_000 * 3e-9 * 10])


@pytest.mark.parametrize(
    ("remark", "encoding"), [("Größe", "cp1252"), ("Voë Sânâ", "utf-8"), ("淮把轰", "utf-8")]
)
def test_unit_survives_the_encoding(remark, encoding, rows_of):
    content = f"setting,counts,exposure (µs),note\nH,5,2e6,{remark}".encode(encoding)
    assert_allclose(rows_of(content, encoding=encoding).exposure, [2])


def test_long_form_keeps_its_efficiencies(rows_of):
    assert rows_of("basis,outcome,count,efficiency\nZ,0,50,1\nZ,1,25,.5").exposure.tolist() == [1, 0.5]


def test_unused_columns_are_reported(counts_of):
    assert "Columns not used: gate, who" in counts_of("setting,counts,gate,who\nHH,5,2,me").notes


@pytest.mark.parametrize(
    ("content", "times"),
    [
        ("basis,outcome,time\nX,0,0.5\nZ,1,1.5", [0.5, 1.5]),
        ("t_ms,basis,0,1\n500,X,1,2", [0.5, 0.5]),
        ("time,setting,counts\n0,H,1\n7,V,2\n3,H,1", [0, 7, 3]),
        ("date,time,basis,outcome\n1970-01-01,00:01:00,X,0\n1970-01-03,00:00:01,X,1", [60, 172801]),
        ("date,basis,outcome\n46082.5,X,0\n46083,X,1", [NOON, NOON + 43200]),
        ("time,basis,outcome\n46082.5,X,0\n46082.500694,X,1\n", [NOON, NOON + 59.962]),
        ("date,time,basis,outcome\n46082,12:00:00,X,0\n46083,00:00:01,X,1", [NOON, NOON + 43201]),
        ("date,time,basis,outcome\n46082,0.5,X,0\n46083,0.25,X,1", [NOON, NOON + 64800]),
        ("time (s),basis,outcome\n46082.5,X,0\n46082.500694,X,1", [46082.5, 46082.500694]),
    ],
)
def test_times(content, times, rows_of):
    assert rows_of(content).time.tolist() == times


def test_a_damaged_first_row_is_not_taken_for_a_comment():
    with pytest.raises(InputError, match="#VALUE!"):
        read_counts(io.StringIO("#VALUE!,00,5\nXZ,01,7\nXZ,11,9\n"))
