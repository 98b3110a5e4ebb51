"""The commands that generate and score text, on a tiny model."""

import json

import numpy as np
import pytest
from cli.test_command import GREEDY, TEMPLATE, TOKENIZER, write_model
from llm.command import logits_of, output_of, refusal_of


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("plain"), TOKENIZER)


def tokens_of(model, text):
    return json.loads(output_of("tokenize", model, text))


def log_softmax(logits):
    return logits - np.logaddexp.reduce(logits.astype(np.float64), axis=-1, keepdims=True)


def test_stop_strings_and_filters(model):
    greedy = output_of("run", model, "ab", *GREEDY)
    stop = greedy[5:8]
    assert output_of("run", model, "ab", *GREEDY, "--stop", "?", "--stop", stop) == greedy[: greedy.index(stop)]
    assert output_of("run", model, "ab", "-n", 24, "--temp", 5, "--min-p", 1) == greedy
    forbidden = f"{3 + ord(greedy[0])}=-inf"
    assert greedy[0] not in output_of("run", model, "ab", *GREEDY, "--logit-bias", forbidden)
    assert output_of("run", model, "ab", *GREEDY, "--logit-bias", f"{3 + ord('?')}=1000") == "?" * 24


@pytest.mark.parametrize("option", ["--repeat-penalty", "--presence-penalty", "--frequency-penalty"])
def test_a_large_penalty_forbids_repeats(model, option):
    options = ("run", model, "ab", "--temp", 0, "-n", 12, "--logit-bias", f"{3 + ord('q')}=50")
    assert output_of(*options).count("q") > 6
    assert output_of(*options, option, 100).count("q") == 1


def test_log_probabilities(model):
    output = output_of("run", model, "ab", "-n", 6, "--temp", 9, "--logprobs", 3, "--precision", "f32")
    lines = [json.loads(line) for line in output.splitlines()]
    answer = [line["token"] for line in lines]
    expected = log_softmax(logits_of(model, tokens_of(model, "ab") + answer[:-1], "--precision", "f32"))[-len(answer) :]
    for line, row in zip(lines, expected, strict=True):
        assert line["logprob"] == pytest.approx(row[line["token"]], abs=1e-3)
        assert [other["token"] for other in line["alternatives"]] == np.argsort(-row)[:3].tolist()


def test_another_template(model, tmp_path):
    template = tmp_path / "template.jinja"
    template.write_text(TEMPLATE + "{{ enable_thinking }}\n", encoding="utf-8-sig", newline="\r\n")
    answer = output_of("run", model, "ab", "--chat-template", template, "--thinking", "off", *GREEDY)
    assert answer == output_of("run", model, "user:ab;answer:False", *GREEDY)
    assert "--raw" in refusal_of("run", model, "ab", "--chat-template", template, "--raw", status=2)
    template.write_text(TEMPLATE)
    for command in ("run", model, "ab"), ("chat", model):
        assert "no switch" in refusal_of(*command, "--chat-template", template, "--thinking", "off", status=2)


def test_a_files_own_sampling_is_the_default(model, tmp_path):
    greedy = output_of("run", model, "ab", *GREEDY)
    narrow = write_model(tmp_path, TOKENIZER | {"general.sampling.top_k": 1, "general.sampling.temp": 50.0})
    assert output_of("run", narrow, "ab", "-n", 24) == greedy != output_of("run", narrow, "ab", "-n", 24, "--top-k", 40)
    broken = write_model(tmp_path, TOKENIZER | {"general.sampling.top_p": 1.5})
    assert "'general.sampling.top_p' is not a number from 0 to 1" in refusal_of("run", broken, "ab")


@pytest.mark.parametrize(
    ("option", "value", "words"),
    [
        *(("--logit-bias", bias, f"not '{bias}'") for bias in ("5", "5=", "=1", "5=1x", "-1=2", "9999999999=1")),
        ("--logit-bias", "264=1", "token 264 is outside"),
        ("--logit-bias", "5=nan", "token 5 is nan"),
        ("--stop", "", "0 bytes"),
    ],
)
def test_wrong_settings(model, option, value, words):
    assert words in refusal_of("run", model, "ab", f"{option}={value}", status=2)


def test_perplexity_scores_the_second_half_of_each_window(model, tmp_path):
    text = "Pumice floats,\nand basalt sinks."
    tokens = tokens_of(model, text)
    losses = []
    for start in range(0, len(tokens) - 9, 10):
        window = [1, *tokens[start + 1 : start + 10]]
        rows = log_softmax(logits_of(model, window, "--precision", "f32"))
        losses += [-rows[i - 1, window[i]] for i in range(6, 10)]
    path = tmp_path / "text.txt"
    path.write_text(text + "\n", encoding="utf-8-sig", newline="\r\n")
    options = ("perplexity", model, path, "--context", 10, "--precision", "f32")
    report = json.loads(output_of(*options, "--json"))
    assert (report["windows"], report["tokens"]) == (3, 12)
    assert np.log(report["perplexity"]) == pytest.approx(np.mean(losses), abs=1e-3)
    relative_error = np.std(losses, ddof=1) / np.sqrt(len(losses))
    assert report["standard_error"] / report["perplexity"] == pytest.approx(relative_error, rel=1e-3)
    assert "over 4 tokens in 1 window of 10" in output_of(*options, "--windows", 1)
    assert f"has {len(tokens)} tokens, but a window takes 512" in refusal_of("perplexity", model, path)


def test_bench_counts_every_sequence(model):
    report = json.loads(output_of("bench", "llm", model, "-p", 60, "-n", 8, "--sequences", 3, "-r", 2, "--json"))
    assert [test["work"] for test in report["tests"]] == ["read", "generate", "sample"]
    assert report["sequences"] == 3 and report["sample_tokens_per_s"] == report["tests"][2]["tokens_per_s"] > 0
    assert report["memory_bytes"]["cache"] == 3 * 2 * 2 * 128 * 32 * 2
