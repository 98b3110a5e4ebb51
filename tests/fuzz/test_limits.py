"""Input past a stated limit is refused by that limit, within a cap on memory and on processor time."""

import json
import os
import resource
import struct

import pytest
from llm.command import BUILD, environment_for, pumice
from llm.model_files import TINY_CONFIG, random_weights, write_folder

from circuit import hwc

MIB = 2**20
MOST_MEMORY, MOST_SECONDS = 64 * MIB, 10
# The sanitizers' shadow memory is past any cap. Files are mapped for reading, which this one does not count.
IS_SANITIZED = "PUMICE_SANITIZE:STRING=\n" not in (BUILD / "CMakeCache.txt").read_text()


def capped(*arguments, memory=MOST_MEMORY, **options):
    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
        if not IS_SANITIZED:
            resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))

    return pumice(*arguments, preexec_fn=cap, **options)


def check(cause, *arguments, **options):
    result = capped(*arguments, **options)
    assert result.returncode == 1 and cause in result.stderr.decode(), result.stderr


def sparse(path, start, size=0):
    """The file has zeros after its start."""
    path.write_bytes(start)
    os.truncate(path, max(size, len(start)))
    return path


def gguf(tensors, settings, rest=b""):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, settings) + rest


def setting(kind, rest):
    return gguf(0, 1, struct.pack("<QcI", 1, b"a", kind) + rest)


def safetensors(header):
    return struct.pack("<Q", len(header)) + header


def cmf(header_bytes, directory, directory_bytes=0):
    sections = [128, header_bytes, 128, directory_bytes or len(directory), *[0] * 10]
    return b"CMF\1" + struct.pack("<3I14Q", 2, 0, 1, *sections) + directory


def names_that_share_bytes(count, size):
    records = [struct.pack("<IHBB6I3Q", i, size, 0, 1, *[0] * 9) for i in range(count)]
    names = b"".join(b"%08d" % i for i in range((count + size) // 8 + 1))
    return struct.pack("<2Q", count, 16 + 56 * count) + b"".join(records) + names


MANY_VALUES = b'{"a": [' + b"{}," * 2**20 + b"{}]}"
MODEL_FILES = {
    "the limits are 1048576": (gguf(2**40, 1), 0),
    "and 65536": (gguf(1, 2**16 + 1), 0),
    "the limit is 268435456": (setting(8, struct.pack("<Q", 2**32)), 2**33),
    "an array of 4294967296 values": (setting(9, struct.pack("<IQ", 0, 2**32)), 2**33),
    "more than 16 deep": (setting(9, struct.pack("<IQ", 9, 1) * 10**5), 0),
    "is not text": (gguf(0, 1, struct.pack("<Q", 2**16) + b"a" * 2**16), 2**17),
    "impossible shape": (gguf(1, 0, struct.pack("<QcI", 1, b"a", 2**31)), 2**10),
    "the limit is 100000000": (struct.pack("<Qc", 10**8 + 1, b"{"), 2**28),
    "the limit is 2097152": (safetensors(MANY_VALUES), 0),
    "maximum parsing depth": (safetensors(b'{"a": ' + b"[" * 10**5), 0),
    "the limit is 16777216": (cmf(2**32, bytes(16)), 2**33),
    "its directory has 4294967296 bytes": (cmf(0, b"", 2**32), 2**33),
    "the limit is 1048576": (cmf(0, struct.pack("<2Q", 2**21, 0), 2**28), 2**29),
    "names of its tensors overlap": (cmf(0, names_that_share_bytes(10**4, 65535)), 0),
}


@pytest.mark.parametrize("cause", MODEL_FILES)
def test_model_files(cause, tmp_path):
    check(cause, "tokenize", sparse(tmp_path / "model", *MODEL_FILES[cause]), "a")


def tokenizer(vocab=(), **parts):
    return json.dumps({"model": {"vocab": {"a": 0, **dict(vocab)}, "merges": []}, **parts}).encode()


@pytest.fixture
def folder(tmp_path):
    path = write_folder(tmp_path / "model", TINY_CONFIG, random_weights(TINY_CONFIG))
    (path / "tokenizer.json").write_bytes(tokenizer())
    return path


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"])
def test_files_of_a_folder(name, folder):
    sparse(folder / name, b"{", 2**32)
    check("the limit is 134217728", "tokenize", folder, "a")
    if name.endswith(".json"):
        (folder / name).write_bytes(MANY_VALUES)
        check(f"{name}: the JSON has 2097155 values", "tokenize", folder, "a")


AROUND = {"single": [{"SpecialToken": {"id": "a"}}] * 10**4, "special_tokens": {"a": {"ids": [0] * 10**4}}}
TOKENIZERS = {
    "the limit of 4194304 tokens": tokenizer({"b": 2**30}),
    "the limit is 16384": tokenizer({"b" * 16385: 1}),
    "adds over 256 tokens": tokenizer(post_processor={"type": "TemplateProcessing", **AROUND}),
    "128 times as long": tokenizer(pre_tokenizer={"type": "Sequence", "pretokenizers": [{"type": "ByteLevel"}] * 8}),
}


@pytest.mark.parametrize("cause", TOKENIZERS)
def test_tokenizers(cause, folder):
    (folder / "tokenizer.json").write_bytes(TOKENIZERS[cause])
    check(cause, "tokenize", folder, "a")


def test_a_tokenizer_may_have_as_many_special_tokens_as_a_speech_model(folder):
    names = [f"<|sound {i:06}|>" for i in range(150_000)]
    added = [{"id": i + 1, "content": name} for i, name in enumerate(names)]
    (folder / "tokenizer.json").write_bytes(tokenizer(added_tokens=added))
    (folder / "tokenizer_config.json").write_text(json.dumps({"additional_special_tokens": names}))
    assert json.loads(capped("tokenize", folder, "a", memory=256 * MIB).stdout) == [0]


DOUBLING = "{% set n = namespace(x=START) %}{% for i in range(99) %}{% set n.x = n.x + n.x %}{% endfor %}"
TEMPLATES = [
    pytest.param("x" * (MIB + 1), "the limit is 1048576", MOST_MEMORY, id="long"),
    ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "levels deep", MOST_MEMORY),
    ("{% set r = range(10000) %}{% for i in r %}{% for j in r %}{% endfor %}{% endfor %}", "steps", MOST_MEMORY),
    ("{{ 'x' * 10 ** 12 }}", "256 MiB of memory", MOST_MEMORY),
    ("{{ [1] * 10 ** 9 }}", "256 MiB of memory", MOST_MEMORY),
    (DOUBLING.replace("START", "'x'"), "longer than 16 MiB", 256 * MIB + MOST_MEMORY),
    (DOUBLING.replace("START", "[1]"), "256 MiB of memory", 256 * MIB + MOST_MEMORY),
]


@pytest.mark.parametrize(("source", "cause", "memory"), TEMPLATES)
def test_templates(source, cause, memory, folder):
    (folder / "chat_template.jinja").write_text(source)
    check(cause, "run", folder, "a", memory=memory)


def test_settings_cannot_claim_more_than_the_weights_hold(folder):
    for change, cause in [({"num_hidden_layers": 2**24}, "layers, and the limit"), ({"vocab_size": 2**24}, "16777216")]:
        (folder / "config.json").write_text(json.dumps(TINY_CONFIG | change))
        check(cause, "run", folder, "a")


def npy(header):
    return b"\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header


def test_circuits_and_their_records(tmp_path):
    circuit = tmp_path / "c.hwc"
    check("the limit is 1073741824", "circuit", sparse(circuit, hwc.encode(hwc.Circuit([(0, 1)], roots=[0])), 2**31))
    check("gather slots", "circuit", sparse(circuit, hwc.encode(hwc.Circuit([(0, 1)], roots=[0], slots=2**31))))
    circuit.write_bytes(hwc.encode(hwc.Circuit([(0, 1)], roots=[0])))
    records = ("circuit", circuit, "-", "--threads", 1)
    check("the limit of 33554432 bytes", *records, stdin=b"1" * (32 * MIB + 1), memory=128 * MIB)
    check("the limit is 10000", *records, stdin=npy(b" " * 10001))
    check("version 4", *records, stdin=b"\x93NUMPY\4\0")


def test_kernels_and_their_arrays(tmp_path):
    bind = ("kernel", tmp_path / "absent.wgsl", "--bind", f"0:0={tmp_path}/a.npy", "--groups", 1)
    for length, size, cause in (2**40, 0, "calls for 4398046511104"), (1, 2**32, "longer than the limit"):
        sparse(tmp_path / "a.npy", npy(b"{'descr': '<f4', 'fortran_order': False, 'shape': (%d,)}" % length), size)
        check(cause, *bind)
    check("the limit of 16777216 bytes", "kernel", sparse(tmp_path / "a.wgsl", b"", 2**32), "--describe")


def test_spirv_cannot_claim_any_number_of_ids(tmp_path):
    module = sparse(tmp_path / "a.spv", struct.pack("<5I", 0x07230203, 0x10300, 0, 2**32 - 1, 0))
    env = environment_for("gpu-no-matrix")
    check("the limit is 4194304", "kernel", module, "--unchecked", "--describe", env=env, memory=512 * MIB)
