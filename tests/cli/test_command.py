"""The pumice command as its users meet it."""

import json
import os
import pty
import signal
import subprocess

import numpy as np
import pytest
from llm.command import PUMICE, await_sleep, check_full_disk, environment_for, logits_of, output_of, pumice, refusal_of
from llm.model_files import TINY_CONFIG, random_weights, write_folder, write_gguf

WORDS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "b", "▁a", "ab"]
TOKENIZER = {
    "tokenizer.ggml.model": "llama",
    "tokenizer.ggml.tokens": WORDS,
    "tokenizer.ggml.scores": [-float(i) for i in range(len(WORDS))],
    "tokenizer.ggml.token_type": [2, 3, 3, *[6] * 256, *[1] * 5],
    "tokenizer.ggml.bos_token_id": 1,
    "tokenizer.ggml.eos_token_id": 2,
}
TEMPLATE = "{{ bos_token }}{% for message in messages %}{{ message.role }}:{{ message.content }};{% endfor %}answer:"
GREEDY = ("--temp", 0, "-n", 24)


def write_model(folder, settings):
    """A random model that keeps to the letters, so that it never ends and each token is one character."""
    weights = random_weights(TINY_CONFIG)
    is_letter = np.array(
        [word.startswith("<0x") and chr(int(word[1:-1], 16)).isalpha() and word < "<0x80>" for word in WORDS]
    )
    weights["lm_head.weight"][~is_letter] = 0
    weights["lm_head.weight"] *= 10
    write_gguf(folder / "model.gguf", TINY_CONFIG, weights, settings=settings)
    return folder / "model.gguf"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("plain"), TOKENIZER)


@pytest.fixture(scope="module")
def chat_model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("chat"), TOKENIZER | {"tokenizer.chat_template": TEMPLATE})


@pytest.fixture(scope="module")
def bare_model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("bare"), {})


def test_help_and_version():
    assert output_of("--version").startswith("pumice 0.")
    overview = output_of("--help")
    for command in ("run", "tokenize", "logits", "devices", "bench llm"):
        assert f"  {command} " in overview
        assert output_of(*command.split(), "-h") == output_of("help", *command.split())
        assert output_of(*command.split(), "--help").startswith(f"Usage: pumice {command} ")
    bare = pumice()
    assert (bare.returncode, bare.stdout, bare.stderr.decode()) == (2, b"", overview)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("walk", "no command 'walk'"),
        ("bench", "one of: llm"),
        ("run", "pumice run MODEL"),
        ("run M two words", "'words' is one argument too many"),
        ("run M --colour", "no option --colour"),
        ("run M -x", "no option -x"),
        ("run M -n", "--max-tokens needs a value"),
        ("run M --raw=1", "--raw takes no value"),
        ("run M -n -1", "not '-1'"),
        ("run M -n 5x", "not '5x'"),
        ("run M -n 99999999999999999999", "whole number"),
        ("run M --temp 0,7", "not '0,7'"),
        ("run M --temp nan", "not 'nan'"),
        ("run M --top-p 1.5", "to 1,"),
        ("run M --context 0", "from 1 to"),
        ("run M --precision f8", "default|f32"),
        ("run M a --system b", "chat template"),
        ("tokenize M a --file b", "not both"),
        ("logits M --tokens 1", "needs --tokens and -o"),
        ("logits M --tokens 1,,2 -o /dev/null", "not '1,,2'"),
        ("logits M --tokens 1,264 -o /dev/null", "token 264 is outside the model's vocabulary of 264"),
        ("logits M --tokens 1 -o M", "overwrite the model"),
        ("run M a --trace M", "ends in .json"),
        ("bench llm M -p 0 -n 0", "nothing to time"),
    ],
)
def test_wrong_usage(arguments, words, model):
    assert words in refusal_of(*(model if word == "M" else word for word in arguments.split()), status=2)


def test_run_prints_the_likeliest_tokens_and_nothing_else(model):
    result = pumice("run", model, "ab", *GREEDY, "--precision", "f32")
    assert (result.returncode, result.stderr, len(result.stdout)) == (0, b"", 24)
    prompt = json.loads(output_of("tokenize", model, "ab"))
    answer = [3 + byte for byte in result.stdout]
    logits = logits_of(model, prompt + answer[:-1], "--precision", "f32")
    assert logits[len(prompt) - 1 :].argmax(-1).tolist() == answer
    assert output_of("run", model, "ab", "-n", 0) == ""


def test_run_applies_the_chat_template(chat_model):
    answer = output_of("run", chat_model, "ab", "--system", "b", *GREEDY)
    assert answer == output_of("run", chat_model, "system:b;user:ab;answer:", "--raw", *GREEDY)
    assert answer != output_of("run", chat_model, "ab", *GREEDY) != output_of("run", chat_model, "ab", "--raw", *GREEDY)


def test_sampling_options(model):
    def sample(*options):
        return output_of("run", model, "ab", "-n", 24, "--temp", 5, *options)

    assert sample("--seed", 1) == sample("--seed", 1) != sample("--seed", 2)
    assert sample() != sample()
    assert sample("--top-k", 1) == sample("--top-p", 0.001) == output_of("run", model, "ab", *GREEDY)


def test_prompts_as_editors_save_them(model):
    prompt = "café\nab"
    expected = output_of("run", model, prompt, *GREEDY)
    for saved in (prompt.encode(), f"{prompt}\n".encode(), f"{prompt}\n".replace("\n", "\r\n").encode("utf-8-sig")):
        assert output_of("run", model, *GREEDY, stdin=saved) == expected
    for encoding in ("utf-16", "utf-16-le", "cp1252"):
        assert "save it as UTF-8" in refusal_of("run", model, stdin=prompt.encode(encoding))
    assert "longer than the limit" in refusal_of("run", model, stdin=b"a" * (33 << 20))
    assert output_of("run", model, *GREEDY, "--", "-n") == output_of("run", model, *GREEDY, stdin=b"-n")


def test_the_context_is_never_passed_silently(model):
    assert "33 tokens do not fit the context of 32" in refusal_of("run", model, "x" * 31, "--context", 32)
    result = pumice("run", model, "x" * 29, "--context", 32, *GREEDY)
    assert (result.returncode, len(result.stdout)) == (0, 1) and b"context of 32 tokens is full" in result.stderr
    assert "302 tokens do not fit the context of 256" in refusal_of("run", model, "x" * 300)
    result = pumice("run", model, "x" * 300, "--context", 400, *GREEDY)
    assert (result.returncode, len(result.stdout)) == (0, 24) and b"the 256 that the model was trained" in result.stderr


def test_tokenize_takes_exactly_those_bytes(model, tmp_path):
    def ids(*arguments, **options):
        return json.loads(output_of("tokenize", model, *arguments, env={"PUMICE_DEVICE": "no such device"}, **options))

    assert ids("b ab") == [1, 259, 261, 262, 261]
    (tmp_path / "text").write_bytes(b"a\r\n\0\xff")
    assert ids("--file", tmp_path / "text") == ids(stdin=b"a\r\n\0\xff") == [1, 262, 16, 13, 3, 258]
    assert 2 not in ids("</s>") and 2 in ids("</s>", "--control-tokens")
    assert str(tmp_path / "absent") in refusal_of("tokenize", model, "--file", tmp_path / "absent")


def test_a_model_without_a_tokenizer(bare_model):
    assert f"{bare_model}: the model has no tokenizer" in refusal_of("run", bare_model, "a")
    logits = logits_of(bare_model, [1, 2, 3])
    assert (logits.dtype, logits.shape) == (np.float32, (3, 264))


def test_bench_reports(bare_model):
    report = json.loads(output_of("bench", "llm", bare_model, "-p", "40,8", "-n", 4, "--depth", 30, "-r", 2, "--json"))
    rows = [("read", 40), ("read", 8), ("generate", 4), ("sample", 4)]
    assert [(test["work"], test["tokens"]) for test in report["tests"]] == rows
    assert report["read_tokens_per_s"] == report["tests"][0]["tokens_per_s"] > 0
    assert report["generate_tokens_per_s"] == report["tests"][2]["tokens_per_s"] > 0
    assert report["first_token_s"] == pytest.approx(sum(report["first_token_parts_s"].values()), rel=1e-4)
    assert report["memory_bytes"]["weights"] == sum(values.nbytes for values in random_weights(TINY_CONFIG).values())
    assert report["memory_bytes"]["cache"] == 2 * 2 * 128 * 32 * 2
    assert "generate" not in output_of("bench", "llm", bare_model, "-p", 8, "-n", 0, "-r", 1)


def test_devices():
    devices = json.loads(output_of("devices", "--json"))["devices"]
    assert [device["kind"] for device in devices if device["chosen"]] == ["cpu"]
    listing = output_of("devices")
    assert all(device["name"] in listing and device["reason"] in listing for device in devices)


@pytest.mark.parametrize("lacking", ["driver", "loader"])
def test_without_vulkan_it_runs_on_the_cpu_and_says_why(lacking, model, tmp_path):
    # The dynamic linker stops at the first file with the loader's name, and cannot load an empty one.
    (tmp_path / "libvulkan.so.1").touch()
    no_driver = {"VK_DRIVER_FILES": str(tmp_path / "absent.json"), "VK_ICD_FILENAMES": str(tmp_path / "absent.json")}
    env = {"PUMICE_DEVICE": ""} | (no_driver if lacking == "driver" else {"LD_LIBRARY_PATH": str(tmp_path)})
    result = pumice("run", model, "ab", *GREEDY, env=env)
    assert (result.returncode, result.stdout.decode()) == (0, output_of("run", model, "ab", *GREEDY))
    (line,) = result.stderr.decode().splitlines()
    assert "CPU" in line and lacking in line
    assert lacking in refusal_of("run", model, "ab", "--device", "gpu", env=env)


def test_write_errors_are_noticed(model):
    with open("/dev/full", "wb") as full:
        for arguments in (("run", model, "a"), ("tokenize", model, "a"), ("devices",), ("--help",)):
            assert "standard output: No space left" in refusal_of(*arguments, stdout=full)
    assert "/dev/full: No space left" in refusal_of("logits", model, "--tokens", 1, "-o", "/dev/full")


def test_a_failed_write_keeps_the_earlier_file(model, tmp_path):
    check_full_disk(tmp_path / "logits.npy", "logits", model, "--tokens", 1, "-o", tmp_path / "logits.npy", room=200)


def test_a_kernels_write_errors_are_noticed(tmp_path):
    source = tmp_path / "one.wgsl"
    source.write_text(
        "@group(0) @binding(0) var<storage, read_write> x: u32; @compute @workgroup_size(1) fn main() { x = 1; }"
    )
    saves = ("--zeros", "0:0=u32:1", "--groups", 1, "--save", "0:0=/dev/full")
    for options in saves, ("--spirv", "/dev/full"):
        assert "/dev/full: No space left" in refusal_of(
            "kernel", source, *options, env=environment_for("gpu-no-matrix")
        )


def test_no_output_replaces_a_file_of_the_model(tmp_path):
    folder = write_folder(tmp_path / "model", TINY_CONFIG, random_weights(TINY_CONFIG))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    logits = ("logits", folder, "--tokens", 1, "-o")
    assert "ends in .npy" in refusal_of(*logits, folder / "model.safetensors", status=2)
    assert "is not a trace" in refusal_of(*logits, os.devnull, "--trace", folder / "config.json", status=2)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_trace_is_replaced_whole_or_the_command_fails(model, tmp_path):
    path = tmp_path / "trace.json"
    path.write_text('{"traceEvents": [1]}')
    command = ("logits", model, "--tokens", 1, "-o", os.devnull, "--trace", path)
    check_full_disk(path, *command)
    output_of(*command)
    assert json.loads(path.read_text()) == {"traceEvents": []}


def test_a_private_output_stays_private_and_another_draft_is_left_alone(model, tmp_path):
    def write_another_draft():
        os.umask(0o022)
        (tmp_path / f".logits.npy.{os.getpid()}.part").write_text("another's")

    path = tmp_path / "logits.npy"
    path.touch(0o600)
    command = [PUMICE, "logits", model, "--tokens", "1", "--device", "cpu", "-o", path]
    subprocess.run(command, preexec_fn=write_another_draft, check=True)
    assert np.load(path).shape == (1, len(WORDS)) and path.stat().st_mode & 0o777 == 0o600
    assert [draft.read_text() for draft in tmp_path.glob(".*.part")] == ["another's"]


def test_a_terminal_gets_a_final_newline(model):
    reader, terminal = pty.openpty()
    assert pumice("run", model, "ab", *GREEDY, stdout=terminal).returncode == 0
    with open(reader) as screen:
        assert screen.readline() == output_of("run", model, "ab", *GREEDY) + "\n"
    os.close(terminal)


def start_endless_run(folder, *options):
    endless = write_model(folder, TOKENIZER | {"llama.context_length": 1 << 20})
    return subprocess.Popen(
        [PUMICE, "run", endless, "--temp", "0", "--context", "1000000", "--device", "cpu", "--threads", "1", *options],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def test_ctrl_c_stops_quietly(tmp_path):
    with start_endless_run(tmp_path, "ab") as process:
        assert process.stdout.read(1).isalpha()
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=60)
    assert (process.returncode, errors) == (-signal.SIGINT, b"")


def test_ctrl_c_leaves_no_hole_in_output_that_waits_for_its_reader(tmp_path):
    with start_endless_run(tmp_path, "ab", "--logprobs", "20") as process:
        process.stdout.peek()
        await_sleep(process)
        process.send_signal(signal.SIGINT)
        await_sleep(process)
        output = process.stdout.read().decode()
    assert process.returncode == -signal.SIGINT
    assert output == output_of(*process.args[1:], "-n", output.count("\n"))


def test_ctrl_c_ends_the_wait_for_a_prompt(tmp_path):
    with start_endless_run(tmp_path) as process:
        process.stdin.write(b"a" * 100_000)  # more than a pipe holds, so the reading has begun
        process.stdin.flush()
        await_sleep(process)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
