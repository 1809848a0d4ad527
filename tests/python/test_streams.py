"""Streams of the models in tests/data/streams against their frameworks' outputs, and streams by id."""

from pathlib import Path

import numpy as np
import pytest
import treadle as library
from onnx_runner import assert_close
from treadle.backend import supports_device

DATA = Path(__file__).parents[1] / "data/streams"
EXPORTS = sorted(path.name for path in DATA.glob("*.onnx"))
NEEDS_GPU = pytest.mark.skipif(not supports_device("CUDA"), reason="there is no GPU")
on_both_devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_GPU)])


def recorded(name):
    arrays = np.load(DATA / f"{name.split('.')[0]}.npz")
    return arrays["x"], arrays["y"]


def only(outputs):
    (y,) = outputs.values()
    return y


@on_both_devices
@pytest.mark.parametrize("name", [*EXPORTS, "causal.keras", "causal"])
def test_chunks_give_the_frameworks_whole_run(name, device):
    x, y = recorded(name)
    stream = library.build(DATA / name, device=device).stream()
    parts = [only(stream.run({"x": chunk})) for chunk in np.split(x, [1, 2, 9, 9, 10, 25], 1)]
    held_back = only(stream.flush())
    assert_close([np.concatenate([*parts, held_back], 1)], [y])
    assert (stream.delay, held_back.shape[1]) == ((4, 2) if "spectrogram" in name else (0, 0))


@on_both_devices
@pytest.mark.parametrize("name", ["tcn.dynamo.onnx", "transformer.script.onnx", "spectrogram.dynamo.onnx", "causal"])
def test_each_id_has_its_own_chunks(name, device):
    x, y = recorded(name)
    stream, done, parts = library.build(DATA / name, device=device).stream(), [0, 0], [[], []]

    def keep(rows, outputs):
        for row, output, length in zip(rows, only(outputs), only(stream.output_lengths()), strict=True):
            parts[row].append(output[:length])

    for rows, lengths in [([1], [3]), ([0, 1], [1, 7]), ([1, 0], [20, 20]), ([0], [9])]:
        chunk = np.full((len(rows), max(lengths), 3), np.nan, np.float32)
        for i, (row, length) in enumerate(zip(rows, lengths, strict=True)):
            chunk[i, :length] = x[row, done[row] : done[row] + length]
            done[row] += length
        keep(rows, stream.run({"x": chunk}, ids=np.array(rows) + 100, lengths=lengths))
    assert (stream.ids(), stream.non_finite()) == ([100, 101], [])
    keep([0, 1], stream.flush(ids=[100, 101]))
    assert_close([np.concatenate(own) for own in parts], list(y))


@on_both_devices
@pytest.mark.parametrize("name", ["stateful.keras", "stateful", "averaging"])
def test_variables_carry_as_in_tensorflow(name, tmp_path, device):
    x, y = recorded(name)
    library.build(DATA / name, device=device).save(tmp_path / "saved.treadle")
    engine = library.load(tmp_path / "saved.treadle", device=device)
    stream = engine.stream()
    assert_close([only(stream.run({"x": chunk})) for chunk in x], list(y))
    assert_close([only(stream.run({"x": chunk}, ids=[3])) for chunk in x], list(y))
    stream.reset()
    assert_close(
        [only(stream.run({"x": x[0]})), only(engine.run({"x": x[0]})), only(engine.run({"x": x[0]}))], [y[0]] * 3
    )


@on_both_devices
def test_a_fleet_is_saved_and_loaded(tmp_path, device):
    x, y = recorded("causal")
    engine = library.build(DATA / "causal.keras", device=device)
    stream, heir = engine.stream(), engine.stream()
    stream.run({"x": x[:, :10]}, ids=[7, 8])
    stream.save(tmp_path / "fleet.state", note="ten steps")
    assert heir.load(tmp_path / "fleet.state", ids=[8]) == "ten steps"
    heir.restore(stream.state(7), 70)
    assert len(stream.state(7)) == len(stream.state_names)
    assert_close([only(heir.run({"x": x[:, 10:]}, ids=[70, 8]))], [y[:, 10:]])
    with pytest.raises(library.Error, match="different model"):
        library.build(DATA / "tcn.script.onnx", device=device).stream().load(tmp_path / "fleet.state")


@on_both_devices
def test_a_stream_that_is_no_longer_finite_is_named(device):
    x, _ = recorded("causal")
    stream = library.build(DATA / "causal.keras", device=device).stream()
    x[1, 4, 0] = np.nan
    with pytest.warns(RuntimeWarning, match="stream 8 "):
        assert np.isfinite(only(stream.run({"x": x}, ids=[7, 8]))[0]).all()
    assert stream.non_finite() == [8]
    stream.reset([8])
    assert (stream.ids(), stream.non_finite()) == ([7], [])
