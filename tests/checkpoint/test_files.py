"""Every form of a model file gives the same logits, and a bad one gets one line that names it and the cause."""

import itertools
import json
import os
import struct

import gguf
import numpy as np
import pytest
import safetensors.numpy
from llm.command import logits_of, refusal_to_load
from llm.model_files import TINY_CONFIG, Type, random_weights, write_folder, write_gguf

WEIGHTS = random_weights(TINY_CONFIG)
TOKENS = [5, 6, 7]


@pytest.fixture
def gguf_file(tmp_path):
    path = tmp_path / "model.gguf"
    write_gguf(path, TINY_CONFIG, WEIGHTS, settings={"general.tags": ["tiny", "random"], "general.sizes": [1, 2]})
    return path


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "model", TINY_CONFIG, WEIGHTS)


def shard(folder):
    (folder / "model.safetensors").unlink()
    files = {name: f"model-0000{i % 3 + 1}-of-00003.safetensors" for i, name in enumerate(WEIGHTS)}
    for file in set(files.values()):
        safetensors.numpy.save_file({name: WEIGHTS[name] for name in files if files[name] == file}, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))


def as_version_1(data):
    """The same file with 32-bit counts, lengths and dimensions. It handles the value types of `gguf_file`."""
    position, out = 8, bytearray(b"GGUF\1\0\0\0")

    def copy(size):
        nonlocal position
        position += size
        out.extend(data[position - size : position])
        return int.from_bytes(data[position - size : position], "little")

    def narrow():
        nonlocal position
        value = copy(4)
        position += 4
        return value

    def copy_value(kind):
        if kind == 9:
            element = copy(4)
            for _ in range(narrow()):
                copy_value(element)
        else:
            copy(narrow() if kind == 8 else 4)

    tensors, settings = narrow(), narrow()
    for _ in range(settings):
        copy(narrow())
        copy_value(copy(4))
    for _ in range(tensors):
        copy(narrow())
        for _ in range(copy(4)):
            narrow()
        copy(12)
    return out + bytes(-len(out) % 32) + data[position + -position % 32 :]


def test_gguf_versions_and_alignments(gguf_file):
    expected = logits_of(gguf_file, TOKENS)
    data = gguf_file.read_bytes()
    for variant in (as_version_1(data), b"GGUF\2" + data[5:]):
        gguf_file.write_bytes(variant)
        np.testing.assert_array_equal(logits_of(gguf_file, TOKENS), expected)
    write_gguf(gguf_file, TINY_CONFIG, WEIGHTS, settings={"general.alignment": 4096})
    np.testing.assert_array_equal(logits_of(gguf_file, TOKENS), expected)


def test_ways_to_name_a_folder(folder, monkeypatch):
    expected = logits_of(folder, TOKENS)
    folder = folder.rename(folder.with_name("моя модель 🌋"))
    monkeypatch.chdir(folder)
    for path in (folder, f"{folder}/", ".", folder / "model.safetensors", "model.safetensors"):
        np.testing.assert_array_equal(logits_of(path, TOKENS), expected)
    shard(folder)
    for path in (folder, folder / "model-00002-of-00003.safetensors"):
        np.testing.assert_array_equal(logits_of(path, TOKENS), expected)


def test_config_as_editors_save_it(folder):
    expected = logits_of(folder, TOKENS)
    config = folder / "config.json"
    text = config.read_text()
    config.write_text(text, encoding="utf-8-sig", newline="\r\n")
    np.testing.assert_array_equal(logits_of(folder, TOKENS), expected)
    config.write_text(text, encoding="utf-16")
    assert "config.json: not a JSON object in UTF-8: it is UTF-16" in refusal_to_load(folder)
    config.write_text(text.replace("\n}", ",\n}"))
    assert "config.json: not valid JSON at line 11" in refusal_to_load(folder)
    config.write_text(f"// edited\n{text}")
    assert "config.json: not valid JSON at line 1," in refusal_to_load(folder)


def test_missing_files(folder, tmp_path):
    assert f"{tmp_path}/absent.gguf" in refusal_to_load(tmp_path / "absent.gguf")
    shard(folder)
    (folder / "model-00003-of-00003.safetensors").unlink()
    assert f"{folder}/model-00003-of-00003.safetensors" in refusal_to_load(folder)
    (folder / "model.safetensors.index.json").unlink()
    assert f"{folder}: the folder has no model.safetensors" in refusal_to_load(folder)
    (folder / "pytorch_model.bin").touch()
    assert "pickle (pytorch_model.bin)" in refusal_to_load(folder)
    (folder / "config.json").unlink()
    assert f"{folder}: the folder has no config.json" in refusal_to_load(folder)


def test_cut_short_files(gguf_file, folder):
    for path, model in ((gguf_file, gguf_file), (folder / "model.safetensors", folder)):
        data = path.read_bytes()
        for size in (9, 30, 200, 1000, len(data) // 2, len(data) - 1):
            path.write_bytes(data[:size])
            line = refusal_to_load(model)
            assert f"{path}: the file is cut short or damaged: it has {size} bytes" in line
            assert size < len(data) // 2 or f"needs at least {len(data)} " in line


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"\n<!DOCTYPE html><html>Sign in</html>", "HTML"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 5\n", "Git LFS pointer"),
        (b"PK\3\4" + bytes(40), "PyTorch pickle"),
        (b"\x80\2\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19.", "Python pickle"),
        (b'{"error": "Invalid username or password."}', "JSON text"),
        (b"tjgg\3\0\0\0", "GGML"),
        (b"Entry not found", "15 bytes"),
    ],
)
def test_foreign_files(content, words, gguf_file, folder):
    for path, model in ((gguf_file, gguf_file), (folder / "model.safetensors", folder)):
        path.write_bytes(content)
        line = refusal_to_load(model)
        assert f"{path}: not a" in line and words in line


@pytest.mark.parametrize(("version", "words"), [(b"\4\0\0\0", "version 4"), (b"\0\0\0\3", "big-endian")])
def test_other_gguf_versions(version, words, gguf_file):
    gguf_file.write_bytes(b"GGUF" + version + gguf_file.read_bytes()[8:])
    assert words in refusal_to_load(gguf_file)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"dtype": "F32", "shape": [2], "data_offsets": [0, 4]}, "4 bytes for 2 F32 values"),
        ({"dtype": "F32", "shape": [1 << 62, 4], "data_offsets": [0, 0]}, "valid dtype, shape or data_offsets"),
        ({"dtype": "F32", "shape": [-1], "data_offsets": [0, 4]}, "valid dtype, shape or data_offsets"),
        ({"dtype": "F32", "shape": [1], "data_offsets": [4, 0]}, "valid dtype, shape or data_offsets"),
        ({"dtype": "F32", "shape": [1], "data_offsets": [(1 << 63) - 5, (1 << 63) - 1]}, "cut short"),
    ],
)
def test_inconsistent_safetensors(entry, words, folder):
    header = json.dumps({"a": entry}).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + bytes(8))
    assert words in refusal_to_load(folder)


def test_safetensors_may_start_anywhere_but_not_overlap(folder):
    expected = logits_of(folder, TOKENS)
    path = folder / "model.safetensors"
    data = path.read_bytes()
    data_start = 8 + struct.unpack_from("<Q", data)[0]

    def write(header):
        path.write_bytes(struct.pack("<Q", len(header)) + header + data[data_start:])

    for padding in (1, 2):
        write(data[8:data_start] + b" " * padding)
        np.testing.assert_array_equal(logits_of(folder, TOKENS), expected)
    table = json.loads(data[8:data_start])
    table["model.norm.weight"]["data_offsets"] = [offset - 4 for offset in table["model.norm.weight"]["data_offsets"]]
    write(json.dumps(table).encode())
    assert "and model.norm.weight overlap" in refusal_to_load(folder)


def test_safetensors_have_no_other_bytes(folder):
    """As after a download that was resumed from too early a byte."""
    path = folder / "model.safetensors"
    data = path.read_bytes()
    path.write_bytes(data[:5000] + data[4000:])
    assert f"it has {len(data) + 1000} bytes, and its header and tensors take {len(data)}" in refusal_to_load(folder)


def test_whole_weights_count_before_a_stale_index(folder):
    expected = logits_of(folder, TOKENS)
    (folder / "model.safetensors.index.json").write_text("{}")
    np.testing.assert_array_equal(logits_of(folder, TOKENS), expected)


def test_gguf_tensors_do_not_overlap_and_flags_are_true_or_false(gguf_file):
    tensors = [struct.pack("<QcIQIQ", 1, name, 1, 16, 0, offset) for name, offset in ((b"a", 0), (b"b", 32))]
    gguf_file.write_bytes(b"GGUF" + struct.pack("<IQQ", 3, 2, 0) + b"".join(tensors) + bytes(128))
    assert "tensors a and b overlap" in refusal_to_load(gguf_file)
    gguf_file.write_bytes(b"GGUF" + struct.pack("<IQQQcIB", 3, 0, 1, 1, b"a", 7, 2))
    assert "the setting a is neither true nor false" in refusal_to_load(gguf_file)


def test_gguf_arrays_may_nest(gguf_file):
    expected = logits_of(gguf_file, TOKENS)
    write_gguf(gguf_file, TINY_CONFIG, WEIGHTS, settings={"general.tags": [["a", "bc"], ["d"]], "x.y": [[[1], [2, 3]]]})
    np.testing.assert_array_equal(logits_of(gguf_file, TOKENS), expected)
    gguf_file.write_bytes(b"GGUF" + struct.pack("<IQQQcI", 3, 0, 1, 1, b"a", 9) + struct.pack("<IQ", 9, 1) * 1000)
    assert "nests arrays more than 16 deep" in refusal_to_load(gguf_file)


def test_gguf_offsets_are_aligned(gguf_file):
    tensor = struct.pack("<QcIQIQ", 1, b"a", 1, 1, 0, 4)
    gguf_file.write_bytes(b"GGUF" + struct.pack("<IQQ", 3, 1, 0) + tensor + bytes(64))
    assert "the offset of tensor a, 4, is not a multiple of 32" in refusal_to_load(gguf_file)


def test_tensors_beyond_4_gib(folder):
    expected = logits_of(folder, TOKENS)
    path = folder / "model.safetensors"
    data = path.read_bytes()
    data_start = 8 + struct.unpack_from("<Q", data)[0]
    table = json.loads(data[8:data_start])
    for entry in table.values():
        entry["data_offsets"] = [offset + (1 << 32) for offset in entry["data_offsets"]]
    table["unused.rotary_emb.inv_freq"] = {"dtype": "F32", "shape": [1 << 30], "data_offsets": [0, 1 << 32]}
    header = json.dumps(table).encode()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.seek(1 << 32, os.SEEK_CUR)
        file.write(data[data_start:])
    np.testing.assert_array_equal(logits_of(folder, TOKENS), expected)


def test_gguf_tensors_beyond_4_gib(gguf_file):
    expected = logits_of(gguf_file, TOKENS)
    reader = gguf.GGUFReader(gguf_file, "r+")
    for tensor in reader.tensors:
        tensor.field.parts[-1][0] += 1 << 32
    data = bytes(reader.data[reader.data_offset :])
    with gguf_file.open("r+b") as file:
        file.truncate(reader.data_offset)
        file.seek(reader.data_offset + (1 << 32))
        file.write(data)
    np.testing.assert_array_equal(logits_of(gguf_file, TOKENS), expected)


def split(whole, counts):
    """Writes the parts of a GGUF file, with these numbers of tensors, as llama.cpp's tools do."""
    reader = gguf.GGUFReader(whole)
    paths = [whole.with_name(f"модель 🌋-{i + 1:05}-of-{len(counts):05}.gguf") for i in range(len(counts))]
    tensors = iter(reader.tensors)
    for number, (path, count) in enumerate(zip(paths, counts, strict=True)):
        writer = gguf.GGUFWriter(path, "llama")
        for key, field in reader.fields.items():
            if number == 0 and key.startswith(("llama.", "tokenizer.")):
                writer.add_key_value(key, field.contents(), field.types[0])
        writer.add_uint16("split.no", number)
        writer.add_uint16("split.count", len(counts))
        writer.add_int32("split.tensors.count", len(reader.tensors))
        for tensor in itertools.islice(tensors, count):
            writer.add_tensor(tensor.name, tensor.data)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
    return paths


def test_split_gguf(gguf_file):
    expected = logits_of(gguf_file, TOKENS)
    first, second, third = split(gguf_file, [0, 9, 12])
    for path in (first, second, third):
        np.testing.assert_array_equal(logits_of(path, TOKENS), expected)

    data = third.read_bytes()
    third.write_bytes(data[:-1])
    assert f"{third}: the file is cut short or damaged: it has {len(data) - 1} bytes" in refusal_to_load(first)
    third.write_bytes(b"<html>")
    assert f"{third}: not a GGUF file: it is an HTML" in refusal_to_load(first)
    third.write_bytes(data.replace(b"split.no\2\0\0\0\2", b"split.no\2\0\0\0\1"))
    assert f"{third}: it is part 2 of 3 of a model of 21 tensors, and not part 3" in refusal_to_load(first)
    third.unlink()
    assert f"{third} is missing: it is part 3 of the model's 3" in refusal_to_load(second)
    first.rename(gguf_file)
    assert f"{first} is missing" in refusal_to_load(second)
    assert "its name must end in -00001-of-00003.gguf" in refusal_to_load(gguf_file)
    first.write_bytes(second.read_bytes())
    assert f"{first}: it is part 2 of 3, and not part 1" in refusal_to_load(second)


def test_split_gguf_that_lacks_a_tensor(gguf_file):
    assert "the 2 parts have 20 tensors, and split.tensors.count is 21" in refusal_to_load(split(gguf_file, [9, 11])[0])


@pytest.mark.parametrize("name", ["../other.safetensors", "/etc/hostname", "..\\other", "C:other", "..", ""])
def test_an_index_names_only_files_of_its_folder(name, folder):
    (folder / "model.safetensors").rename(folder.parent / "other.safetensors")
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"lm_head.weight": name}}))
    assert "lm_head.weight is not one of this folder" in refusal_to_load(folder)


def test_other_types_are_refused_by_name(gguf_file):
    write_gguf(gguf_file, TINY_CONFIG, WEIGHTS, Type.MXFP4)
    assert "has type MXFP4, which Pumice does not support" in refusal_to_load(gguf_file)
