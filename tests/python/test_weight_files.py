"""Storing quantized weights, and refusing damaged files."""

import dataclasses
import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tlc
from harness import normal, random
from tlc import quantization

STORED = Path(__file__).with_name("stored")


@pytest.fixture
def saved(tmp_path):
    weights = quantization.quantize(normal(3, 64, dtype=ml_dtypes.bfloat16), "uint4", 32, zero_point=True)
    order, offsets = random().permutation(64).astype(np.int32), normal(2, 3, dtype=ml_dtypes.bfloat16)
    weights = dataclasses.replace(weights, order=order, offsets=offsets, group_length=48).interleave()
    path = tmp_path / "größe 1.safetensors"
    weights.save(path)
    return weights, path


def test_a_file_round_trips_and_is_safetensors(saved):
    weights, path = saved
    for field in dataclasses.fields(weights):
        got, want = getattr(quantization.load(path), field.name), getattr(weights, field.name)
        np.testing.assert_array_equal(got, want, strict=True)
    assert list(path.parent.iterdir()) == [path]

    file = path.read_bytes()
    start = 8 + int.from_bytes(file[:8], "little")
    header = json.loads(file[8:start])
    assert header["__metadata__"]["version"] == "2"
    assert (header["scales"]["dtype"], header["scales"]["shape"]) == ("BF16", [2, 3])
    assert file[start:][slice(*header["scales"]["data_offsets"])] == weights.scales.tobytes()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.replace(b'"version":"2"', b'"version":"4"'), "version 4, .* versions 1 to 3"),
        (lambda file: file.replace(b'"version":"2"', b'"version":"1"'), "checksum"),
        (lambda file: file.replace(b'"48"', b'"40"'), "checksum"),
        (lambda file: file[:-1], "damaged"),
        (lambda file: file[:-1] + b"\x7f", "damaged"),
        (lambda file: file.replace(b"[2,3]", b"[9,9]"), "entry for scales is damaged"),
        (lambda file: file.replace(b'"64"', b'"96"'), "shape of codes"),
        (lambda file: file[:40], "not a file of quantized weights"),
        (lambda file: b"", "not a file of quantized weights"),
    ],
)
def test_a_bad_file_is_refused(saved, damage, message):
    _, path = saved
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(tlc.Error, match=f"cannot read .*größe.*{message}"):
        quantization.load(path)


def opens(path, file):
    path.write_bytes(file)
    try:
        quantization.load(path)
    except tlc.Error:
        return False
    return True


def with_each_byte_changed(file):
    return [file[:at] + bytes([file[at] ^ 1]) + file[at + 1 :] for at in range(len(file))]


def test_a_change_of_any_byte_is_refused(saved):
    _, path = saved
    assert not any(opens(path, file) for file in with_each_byte_changed(path.read_bytes()))


@pytest.mark.parametrize("name", ["weights-v1", "weights-whole-v1"])
def test_a_damaged_header_of_version_1_is_refused(name, tmp_path):
    file = (STORED / f"{name}.safetensors").read_bytes()
    assert opens(tmp_path / "w", file)
    assert not any(opens(tmp_path / "w", damaged) for damaged in with_each_byte_changed(file))


def test_a_failed_save_leaves_nothing(saved):
    weights, path = saved
    before = path.read_bytes()
    with pytest.raises(tlc.Error, match=r"order\[1\] is 0"):
        dataclasses.replace(weights, order=np.zeros(64, np.int32)).save(path)
    folder = path.parent / "folder"
    folder.mkdir()
    with pytest.raises(tlc.Error, match="cannot write"):
        weights.save(folder)
    assert (sorted(path.parent.iterdir()), path.read_bytes()) == ([folder, path], before)
