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
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(treadle, text, cause):
    assert cause in treadle.error(*run_words(treadle, text))


def test_an_output_name_stays_text_in_csv(treadle):
    words = run_words(treadle, FORMS["plain"])
    treadle.ok("edit", words[1], "--rename", 'y==1+2,"a"', "-o", "renamed.treadle", "--device", "cpu")
    printed = treadle.ok("run", "renamed.treadle", *words[2:], "--format", "csv")
    header, *rows = csv.reader(io.StringIO(printed))
    assert header == ['\'=1+2,"a"[0]', '\'=1+2,"a"[1]']
    assert [list(map(float, row)) for row in rows] == ROWS
