"""Language models from Python, against the command."""

import contextlib
import gc
import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pumice
import pytest
from cli.test_command import write_model
from llm.command import output_of

PROMPTS = ["a", "ab ab", "b" * 70, "a b a", "ba"]


@pytest.fixture(scope="module")
def model(model_path):
    return pumice.Model(model_path, precision="f32", batch_size=2)


def test_text_is_the_commands(model, model_path):
    options = ("--temp", 0, "-n", 12, "--precision", "f32", "--device", "cpu")
    answer = model.chat([{"role": "system", "content": "b"}, {"role": "user", "content": "ab"}], max_tokens=12)
    assert "".join(answer) == str(answer) == output_of("run", model_path, "ab", "--system", "b", *options)
    assert (answer.stop, len(answer.tokens)) == ("max_tokens", 12)
    assert model.generate("ab", max_tokens=12).text == output_of("run", model_path, "ab", "--raw", *options)


def test_tokenizer(model_path):
    tokenizer, text = pumice.Tokenizer(model_path), "ab 🌋\0</s>"
    assert tokenizer.decode(tokenizer.encode(text)) == text
    assert tokenizer.encode("ab").tolist() == json.loads(output_of("tokenize", model_path, "ab"))
    assert 2 in tokenizer.encode(text, control_tokens=True)
    assert tokenizer.decode(tokenizer.encode("", start_token=False)) == ""
    assert tokenizer.render_chat("hi", add_generation_prompt=True) == "<s>user:hi;answer:"


def test_settings(model):
    greedy = model.generate("ab", max_tokens=8).text
    assert model.generate("ab", max_new_tokens=8, temperature=9, do_sample=False).text == greedy
    assert (
        model.generate("ab", max_tokens=40, seed=1, do_sample=True).text
        == model.generate("ab", max_tokens=40, seed=1, temperature=1).text
    )
    assert model.generate("ab", max_tokens=8, temperature=9, top_p=0).text == greedy
    stopped = model.generate("ab", stop=greedy[4:6])
    assert (stopped.text, stopped.stop) == (greedy[: greedy.index(greedy[4:6])], "string")
    texts = [model.generate("ab", max_tokens=20, temperature=9, seed=seed).text for seed in (1, 1, 2, None, None)]
    assert texts[0] == texts[1]
    assert len(set(texts)) == 4
    assert model.generate("ab", max_tokens=3, logit_bias={3 + ord("#"): 1000}).text == "###"
    assert json.loads(model.chat("ab", json_schema={"enum": ["yes", "no"]}, max_tokens=99).text) in ("yes", "no")


def test_logits_agree_with_generating(model):
    tokens = model.tokenizer.encode("ab a" * 9)
    with pumice.Session(model) as session:
        logits = session.feed(tokens)
        session.rewind(3)
        np.testing.assert_array_equal(session.tokens, tokens[:3])
    np.testing.assert_allclose(pumice.Session(model, all_logits=True).feed(tokens)[-1], logits, atol=1e-3)
    piece = next(model.generate(tokens, logprobs=3))
    session = pumice.Session(model)
    session.feed(tokens)
    assert session.score([piece.token]) == pytest.approx([piece.logprob], abs=1e-3)
    assert list(piece.top_logprobs) == np.argsort(-logits)[:3].tolist()
    assert piece.logprob == pytest.approx(logits.max() - np.logaddexp.reduce(logits), abs=1e-3)


def test_batches_threads_and_interleaving_change_no_text(model):
    alone = [model.chat(prompt, max_tokens=9).text for prompt in PROMPTS]
    assert [answer.text for answer in model.chat_batch(PROMPTS, max_tokens=9)] == alone
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(lambda prompt: model.chat(prompt, max_tokens=9).text, PROMPTS)) == alone
    rows = zip(*(model.chat(prompt, max_tokens=9) for prompt in PROMPTS), strict=True)
    assert ["".join(pieces) for pieces in zip(*rows, strict=True)] == alone
    assert model.generate_batch([]) == []


def test_a_model_without_a_tokenizer_generates_ids(model, tmp_path):
    bare = pumice.Model(write_model(tmp_path, {}), precision="f32")
    assert bare.generate([1, 260], max_tokens=5).tokens == model.generate([1, 260], max_tokens=5).tokens
    with pytest.raises(pumice.UnsupportedError, match="tokenizer"):
        bare.generate("ab")


@pytest.mark.parametrize(
    ("call", "exception", "message"),
    [
        (lambda model: pumice.Model("/absent.gguf"), OSError, "absent.gguf"),
        (lambda model: pumice.Model(__file__), pumice.FileError, "test_language.py"),
        (lambda model: pumice.Model("a\0b"), ValueError, "NUL"),
        (lambda model: pumice.Model(model.path, precision="half"), ValueError, "default, f32"),
        (lambda model: pumice.Device("no such card"), pumice.DeviceError, "no such card"),
        (lambda model: model.generate([1] * 300), pumice.ContextFullError, "300"),
        (lambda model: model.generate_batch([[1], [1] * 300]), pumice.ContextFullError, "300"),
        (lambda model: model.generate([1, 9999]), ValueError, "9999"),
        (lambda model: model.generate([2**32 + 1]), ValueError, "do not fit"),
        (lambda model: model.generate([1.5]), TypeError, "float64"),
        (lambda model: model.generate("a", max_tokens=0), ValueError, "at least 1"),
        (lambda model: model.chat("a", max_length=3), TypeError, "max_tokens"),
        (lambda model: model.chat_batch("a"), TypeError, "one string"),
        (lambda model: model.chat([{"content": "a"}]), ValueError, "role"),
    ],
)
def test_refusals(model, call, exception, message):
    with pytest.raises(exception, match=message):
        call(model)


def test_objects_keep_what_they_need_and_close_in_order(model, model_path):
    device = pumice.Device("cpu")
    answer = pumice.Model(model_path, device=device, precision="f32").generate("ab", max_tokens=4)
    gc.collect()
    assert next(answer) == next(model.generate("ab"))
    device.close()
    with pytest.raises(ValueError, match="closed"):
        next(answer)


def test_a_program_may_end_with_work_under_way(model_path):
    program = """if True:
        import itertools, pumice, sys, threading
        model = pumice.Model(sys.argv[1])
        unfinished = model.chat("ab")
        threading.Thread(target=lambda: [model.chat("a").text for _ in itertools.count()], daemon=True).start()
        print(len(next(unfinished)))"""
    ended = subprocess.run([sys.executable, "-c", program, model_path], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "1\n", "")


def test_a_progress_callback_can_cancel(model_path):
    def refuse(activity, done, total):
        raise LookupError(activity)

    with pytest.raises(LookupError, match="loading"):
        pumice.Model(model_path, progress=refuse)


@contextlib.contextmanager
def ctrl_c_in_the_next_call():
    ready = threading.Lock()

    def interrupt():
        with ready:
            signal.raise_signal(signal.SIGINT)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that the other thread runs only while the library does
    try:
        with ready:
            threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        sys.setswitchinterval(interval)


def test_another_thread_runs_during_a_call_and_ctrl_c_ends_it(model_path):
    session, tokens = pumice.Session(pumice.Model(model_path, context=1 << 15)), np.ones(1 << 15, np.int32)
    with ctrl_c_in_the_next_call():
        session.feed(tokens)
    assert len(session.tokens) == 0
    assert np.isfinite(session.feed([1])).all()


def test_ctrl_c_frees_what_the_call_went_on_to_make(gpu):
    values, before = np.ones(1 << 24, np.float32), gpu.memory_in_use
    with ctrl_c_in_the_next_call():
        pumice.Buffer(values, device=gpu)
        time.sleep(9)
    pumice.Buffer(values[:1], device=gpu).numpy()  # so that the upload is over
    assert gpu.memory_in_use < before + values.nbytes


def test_ctrl_c_during_a_notice_is_not_lost():
    program = """if True:
        import logging, pumice, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        logging.getLogger("pumice").addFilter(lambda notice: signal.raise_signal(signal.SIGINT))
        try:
            pumice.Device("auto")
        except KeyboardInterrupt:
            print(pumice.Device("cpu").info.kind)"""
    without_gpus = os.environ | {"VK_DRIVER_FILES": "/absent.json"}
    ended = subprocess.run([sys.executable, "-c", program], env=without_gpus, capture_output=True, text=True)
    assert (ended.stdout, ended.stderr) == ("cpu\n", "")
