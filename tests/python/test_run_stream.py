"""treadle run --stream and --window."""

import json
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx_runner import assert_close, parse, saved
from test_series import FORMS, ROWS

DATA = Path(__file__).parents[1] / "data/streams"
X, Y = (np.load(DATA / "causal.npz")[key] for key in "xy")
CAUSAL = ("run", DATA / "causal.keras", "--stream", "--device", "cpu")


def lines_of(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def numbers(lines):
    return np.float32([line.split(",") for line in lines])


def fed(treadle, text, *words, status=0):
    result = subprocess.run(
        [treadle.program, *words], cwd=treadle.folder, input=text.encode(), capture_output=True, timeout=60
    )
    assert result.returncode == status, result.stderr
    return result.stdout.decode().splitlines(), result.stderr.decode()


def started(treadle, *words):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([treadle.program, *words], cwd=treadle.folder, text=True, **pipes)


def summing(treadle):
    graph = "g (float[N, T, 2] x) => (float[N, T, 2] y) <int64 axis = {1}> { y = CumSum(x, axis) }"
    return "run", saved(treadle, parse(graph)), "--stream", "--device", "cpu"


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_csv_gives_a_row_for_each_step(treadle, form):
    lines, _ = fed(treadle, FORMS[form], *summing(treadle))
    assert lines[0] == "y[0],y[1]"
    assert numbers(lines[1:]).tolist() == np.cumsum(ROWS, 0).tolist()


@pytest.mark.parametrize(
    ("text", "cause", "printed"),
    [
        ("1,2\n3,\n5,6\n", "line 2", 2),
        ("1,2\n3,4,5\n", "line 2", 2),
        ("1;2,5\n1.5;4\n", "decimal mark", 2),
        ("1,2,3\n", "--columns", 0),
        ("1\n2\n", "2 numbers", 0),
        ("a,b\n#N/A,2\n", "#N/A", 0),
    ],
)
def test_a_bad_row_ends_it_after_the_rows_before(treadle, text, cause, printed):
    lines, error = fed(treadle, text, *summing(treadle), status=1)
    assert cause in error
    assert len(lines) == printed


def test_each_row_is_answered_before_the_next_comes(treadle):
    with started(treadle, *CAUSAL, "--format", "json") as process:
        for x, y in zip(X[0, :3], Y[0], strict=False):
            print(*x, sep=",", file=process.stdin, flush=True)
            assert_close(list(map(np.float32, json.loads(process.stdout.readline()).values())), [y])


def test_a_fleet_keeps_its_rows_order_and_names_a_machine_that_fails(treadle):
    turns = [0, 1, 1, 0, 1, 0, 0, 0, 1, 1]
    steps = [turns[:row].count(turn) for row, turn in enumerate(turns)]
    rows = [[*X[turn, step], ["pump 7", "=2+2"][turn]] for turn, step in zip(turns, steps, strict=True)]
    rows.insert(4, [np.nan, 0, 0, "fan"])
    lines, notes = fed(treadle, "a,b,c,Machine\n" + lines_of(rows), *CAUSAL, "--id-column", "machine")
    assert "row 5: the state of 'fan'" in notes
    del lines[5]
    names, values = zip(*(line.split(",", 1) for line in lines), strict=True)
    assert names == ("machine", *(["pump 7", "'=2+2"][turn] for turn in turns))
    assert_close([numbers(values[1:])], [Y[turns, steps]])


def test_what_a_model_held_back_comes_at_the_end(treadle):
    arrays = np.load(DATA / "spectrogram.npz")
    lines, _ = fed(treadle, lines_of(arrays["x"][0]), "run", DATA / "spectrogram.script.onnx", *CAUSAL[2:])
    assert_close([numbers(lines[1:])], [arrays["y"][0]])


def test_a_stateful_model_takes_its_fixed_length_at_a_time(treadle):
    arrays = np.load(DATA / "stateful.npz")
    lines, _ = fed(treadle, lines_of(arrays["x"].reshape(-1, 3)), "run", DATA / "stateful.keras", *CAUSAL[2:])
    assert_close([numbers(lines[1:])], [arrays["y"][:, 0]])


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_process_resumes_in_a_growing_file(treadle, how):
    unbroken, _ = fed(treadle, lines_of(X[0]), *CAUSAL)
    log, words = treadle.folder / "log.csv", (*CAUSAL, "--input", "x=log.csv", "--state", "kept")
    text = "a,b,c\n" + lines_of(X[0])
    cut = len("a,b,c\n" + lines_of(X[0, :12])) + 5  # the writer is in the middle of a row
    log.write_text(text[:cut])
    with started(treadle, *words) as process:
        before = [process.stdout.readline().rstrip() for _ in range(13)]
        process.send_signal(how)
        process.communicate()
    with started(treadle, *words) as process:
        row = int(process.stderr.readline().split("resuming from row ")[1].split(":")[0])
        with log.open("a") as file:
            file.write(text[cut:])
        after = [process.stdout.readline().rstrip() for _ in range(32 - row)]
        process.terminate()
        process.communicate()
    assert how == signal.SIGKILL or row == 13
    assert before[:row] + after[1:] == unbroken


def test_standard_input_goes_on_from_the_state(treadle):
    rows = [[machine, *X[machine, step]] for step in range(30) for machine in (0, 1)]
    words = (*CAUSAL, "--id-column", "1", "--state", "kept")
    first, _ = fed(treadle, lines_of(rows[:21]), *words)
    second, notes = fed(treadle, lines_of(rows[21:]), *words)
    assert "resuming from row 22" in notes
    assert_close([numbers(first[1:] + second[1:])[:, 1:]], [Y.transpose(1, 0, 2).reshape(60, 2)])
    assert "with --id-column" in fed(treadle, "", *CAUSAL, "--state", "kept", status=1)[1]
    assert "different model" in fed(treadle, "", *summing(treadle), "--state", "kept", status=1)[1]


def test_a_file_that_is_no_state_is_left_alone(treadle):
    (treadle.folder / "notes.txt").write_text("mine")
    assert "not a file of streams' states" in fed(treadle, "", *CAUSAL, "--state", "notes.txt", status=1)[1]
    assert (treadle.folder / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(("shape", "axis"), [("N, 5, 3", 1), ("1, 5, 3", 1), ("N, 3, 5", 2), ("N, T, 3", 1)])
def test_a_window_slides_along_a_series(treadle, shape, axis):
    series = np.random.default_rng(0).standard_normal((600, 3), np.float32)
    (treadle.folder / "x.csv").write_text(lines_of(series))
    np.save(treadle.folder / "x.npy", series)
    graph = f"g (float[{shape}] x) => (float[M, 3] y) <int64[1] a = {{{axis}}}> {{ y = ReduceSum<keepdims=0>(x, a) }}"
    words = ("run", saved(treadle, parse(graph)), "--device", "cpu", "--window")
    want = np.lib.stride_tricks.sliding_window_view(series, 5, 0).sum(-1)
    for file in ("x.csv", "x.npy"):
        assert_close([numbers(treadle.ok(*words, 5, "--input", f"x={file}").splitlines()[1:])], [want])
    assert "600 rows" in treadle.error(*words, 601, "--input", "x=x.csv")
