"""Time series in CSV, as people save them."""

import csv
import io
import json

import pytest
from onnx_runner import parse, saved

ROWS = [[1.5, -2.25], [3, 4.125], [0.5, 6], [7, 8.75]]
FORMS = {
    "plain": "1.5,-2.25\n3,4.125\n0.5,6\n7,8.75\n",
    "header, BOM and CRLF": "\ufeffspeed,heat\r\n1.5,-2.25\r\n3,4.125\r\n0.5,6\r\n7,8.75",
    "decimal commas": "speed;heat\n1,5;-2,25\n3;4,125\n0,5;6\n7;8,75\n",
    "a title and empty rows": "Pump 7, June\n\nspeed,heat\n1.5,-2.25\n,\n3,4.125\n0.5,6\n7,8.75\n,\n\n",
    "tabs and quotes": '"speed"\t"heat"\n"1.5"\t"-2.25"\n"3"\t"4.125"\n"0.5"\t"6"\n"7"\t"8.75"\n',
    "spaces": "  1.5  -2.25\n  3.0   4.125\n  5e-1  6\n  7     8.75\n",
    "times": "at,speed,heat\n10:00,1.5,-2.25\n10:01,3,4.125\n10:02,0.5,6\n10:03,7,8.75\n",
    "units": "Pump 7,,\nat,speed,heat\n,m/s,K\n1:0,1.5,-2.25\n1:1,3,4.125\n1:2,0.5,6\n1:3,7,8.75\n",
    "notes": "2024-06-01\tpump\nRate,100\nday,speed,heat\nMon,1.5,-2.25\nTue,3,4.125\nWed,0.5,6\nThu,7,8.75\n",
    "a status": "speed,heat,status\n1.5,-2.25,ok\n3,4.125,average\n0.5,6,\n7,8.75,ok\n",
    "separators at the ends": "speed;heat;\n1,5;-2,25;\n3;4,125;\n0,5;6;\n7;8,75;\n",
    "pandas": ",0,1\n0,1.5,-2.25\n1,3,4.125\n2,0.5,6\n3,7,8.75\n",
}


def run_words(treadle, text, shape="N, T, 2"):
    (treadle.folder / "x.csv").write_bytes(text.encode())
    model = parse(f"g (float[{shape}] x) => (float[{shape}] y) {{ y = Identity(x) }}")
    return "run", saved(treadle, model), "--input", "x=x.csv", "--device", "cpu"


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_series(treadle, form):
    assert json.loads(treadle.ok(*run_words(treadle, FORMS[form]), "--format", "json")) == {"y": [ROWS]}


def test_columns_are_chosen_and_channels_may_come_first(treadle):
    words = run_words(treadle, FORMS["times"], "1, 2, T")
    printed = treadle.ok(*words, "--columns", "HEAT,2", "--format", "json")
    assert json.loads(printed) == {"y": [[[row[column] for row in ROWS] for column in (1, 0)]]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2\n3,\n5,6\n7,8\n", "line 2"),
        ("1,2\n3,4,5\n5,6\n7,8\n", "line 2"),
        ("1;2\n1.234,5;4\n5;6\n7;8\n", "thousands"),
        ("1,2,3\n4,5,6\n", "--columns"),
        ("a,b\n#N/A,2\n3,4\n5,6\n7,8\n", "#N/A"),
        ("\n\n", "empty"),
        ("a,b\nN/A,N/A\n1,2\n", "line 2"),
        ("null,null\n1,2\n3,4\n", "line 1"),
        ("a,b\nERR,ERR\n1,2\n", "line 2"),
        ("t,a,b\n2024-01-01,,\n2024-01-02,4,5\n", "line 2"),
        ("2024-01-01,,\n2024-01-02,4,5\n", "line 1"),
        ("t,a,b\n10:00,offline,offline\n10:01,4,5\n", "line 2"),
        ("day,a,b\nMon,,\nTue,4,5\n", "line 2"),
        ("t,a,b\n10:00,1,2\n10:01,4,5\nTotal,5,7\n", "line 4"),
        ("t,a,b\n10:00,1,2\n10:01,4,5\n,5,7\n", "line 4"),
        (",a,b\n0,1,2\n1,4,5\nmean,2.5,3.5\n", "line 4"),
        ("day,a,b\nMon,1,2\nTue,4,5\nAverage:,2.5,3.5\n", "line 4"),
        ("time,10,20\n10:00,1,2\n10:01,4,5\n", "line 1"),
        ("a,b\n1,2\n3,4\n5\n", "line 4"),
        ("a,b\n1,2\n3\n", "line 3"),
        ("a,b\n1,2\n\n3,1e50\n", "line 4"),
        ("1e999,1e999\n1,2\n", "line 1"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(treadle, text, cause):
    assert cause in treadle.error(*run_words(treadle, text))


@pytest.mark.parametrize("gap", ['""', "NA", "about 1.5", "\uff11.5", "\u22121.5"])
@pytest.mark.parametrize("line", [2, 3, 4])
def test_a_gap_in_a_single_column_is_refused(treadle, gap, line):
    lines = ["v", "1.5", "2"]
    lines.insert(line - 1, gap)
    assert f"line {line}" in treadle.error(*run_words(treadle, "\n".join(lines), "T, 1"))


def test_a_single_column_may_have_a_title(treadle):
    assert treadle.ok(*run_words(treadle, 'Report\n""\nPump 7\n\nv\n1.5\n2\n', "T, 1")).endswith("[2, 1]\t1.5 2\n")


@pytest.mark.parametrize("shape", ["N, T", "N, 2, 1", "N, 1, time"])
def test_named_columns_are_not_read_as_time(treadle, shape):
    words = run_words(treadle, FORMS["times"], shape)
    assert "steps of time" in treadle.error(*words)
    assert "1.5 -2.25 3" in treadle.ok(*run_words(treadle, FORMS["plain"], shape))


def test_saving_leaves_no_output_of_an_earlier_run(treadle):
    (treadle.folder / "out").mkdir()
    for name in ("out_0.npy", "out_1.npy", "out_3.npy", "out_best.npy"):
        (treadle.folder / "out" / name).touch()
    treadle.ok(*run_words(treadle, FORMS["plain"]), "--save", "out")
    assert sorted(path.name for path in (treadle.folder / "out").iterdir()) == ["out_0.npy", "out_best.npy"]


@pytest.mark.parametrize(
    ("name", "read"), [('"a', '"a'), ("=1+2", "'=1+2"), ("@a", "'@a"), ("-1", "-1"), ('a"b', 'a"b')]
)
def test_a_name_stays_text_between_tabs(treadle, name, read):
    words = run_words(treadle, FORMS["plain"])
    treadle.ok("edit", words[1], "--rename", f"y={name}", "-o", "renamed.treadle", "--device", "cpu")
    (row,) = csv.reader(io.StringIO(treadle.ok("run", "renamed.treadle", *words[2:])), delimiter="\t")
    assert row[:2] == [read, "float32[1, 4, 2]"]


def test_an_output_name_stays_text_in_csv(treadle):
    words = run_words(treadle, FORMS["plain"])
    treadle.ok("edit", words[1], "--rename", 'y==1+2,"a"', "-o", "renamed.treadle", "--device", "cpu")
    printed = treadle.ok("run", "renamed.treadle", *words[2:], "--format", "csv")
    header, *rows = csv.reader(io.StringIO(printed))
    assert header == ['\'=1+2,"a"[0]', '\'=1+2,"a"[1]']
    assert [list(map(float, row)) for row in rows] == ROWS
