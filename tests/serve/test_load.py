"""Many clients at once, and many that hang up."""

import contextlib
import os
import random
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import huggingface_hub
import pytest
from llm.command import environment_for
from serve.schemas import Tree
from serve.serving import CHAT, serving

CLIENTS = 32
NEAR_TIE = 1e-3
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def greedy_tokens(server, question, count):
    """The tokens up to the first at which the runner-up is nearly as likely, and all of them."""
    messages = [{"role": "user", "content": question}]
    chunks = server.chat(messages=messages, temperature=0, max_tokens=count, logprobs=True, top_logprobs=2, stream=True)
    entries = [entry for chunk in chunks if chunk.choices[0].logprobs for entry in chunk.choices[0].logprobs.content]
    ties = [entry.logprob - entry.top_logprobs[1].logprob < NEAR_TIE for entry in entries]
    tokens = [entry.token for entry in entries]
    return tokens[: [*ties, True].index(True)], tokens


def check_together_as_alone(model, questions, count, env=None):
    """Each has a server of its own, so that neither finds the other's prompts in the cache."""
    options = ["--precision", "f32", "--context", 1024]
    with serving(model, *options, "--sequences", 1, env=env) as server:
        alone = [greedy_tokens(server, question, count)[0] for question in questions]
    with serving(model, *options, env=env) as server, ThreadPoolExecutor(CLIENTS) as pool:
        together = list(pool.map(lambda question: greedy_tokens(server, question, count)[1], questions))
    assert [tokens[: len(own)] for tokens, own in zip(together, alone, strict=True)] == alone
    assert sum(map(len, alone)) > count * CLIENTS / 2


@pytest.mark.parametrize("target", ["cpu", pytest.param("gpu-no-matrix", marks=pytest.mark.long)])
def test_clients_get_together_what_they_get_alone(model, target):
    # Some share a start, and some are longer than a step.
    questions = ["9876543210" * (index % 4) ** 2 * 7 + f"Question {index}" for index in range(CLIENTS)]
    check_together_as_alone(model, questions, 24, environment_for(target))


@pytest.mark.long
def test_clients_of_a_real_model():
    folder = huggingface_hub.snapshot_download(SMOL, allow_patterns=["*.json", "model.safetensors"])
    check_together_as_alone(folder, [f"Tell a story about {index} cats." for index in range(CLIENTS)], 16)


def come_and_go(server, seed):
    generator = random.Random(seed)
    request = {
        "messages": [{"role": "user", "content": str(seed) * generator.randrange(40)}],
        "max_tokens": generator.choice([1, 20, 400]),
        "stream": generator.random() < 0.5,
        "n": generator.choice([1, 1, 2]),
    } | generator.choice(
        [
            {"logprobs": True, "top_logprobs": 3},
            {"response_format": {"type": "json_schema", "json_schema": {"schema": Tree.model_json_schema()}}},
            {"tools": [{"type": "function", "function": {"name": "f"}}], "tool_choice": "required"},
            {"ignore_eos": True},
        ]
    )
    ending = generator.choice(["whole", "at once", "soon", "soon", "in the body"])
    if ending == "in the body":
        server.send(CHAT, b"{", {"Content-Length": "100"}).close()
        return
    with contextlib.closing(server.send(CHAT, request)) as connection:
        if ending == "whole":
            response = connection.getresponse()
            assert response.status == 200 and response.read().endswith((b"}", b"[DONE]\n\n"))
        elif ending == "soon":
            time.sleep(generator.random() / 50)
            connection.sock.shutdown(socket.SHUT_RDWR)


def usage_after(server, seeds):
    """Resident kilobytes and open files, once all of these requests are gone."""
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda seed: come_and_go(server, seed), seeds))
    server.await_answers(0)
    time.sleep(0.3)
    process = Path(f"/proc/{server.process.pid}")
    return int(re.search(r"VmRSS:\s*(\d+)", (process / "status").read_text())[1]), len(os.listdir(process / "fd"))


def test_hang_ups_leave_the_server_well(model):
    with serving(model, "--sequences", 4, "--queue", 1000, "--context", 512) as server:
        before = server.chat(temperature=0, max_tokens=8).choices[0].message.content
        usage_after(server, range(100))
        assert server.chat(temperature=0, max_tokens=8).choices[0].message.content == before


@pytest.mark.long
def test_hang_ups_leave_memory_flat(model):
    """What a sanitizer's quarantine or each thread's own heap holds back would hide the trend."""
    env = {"ASAN_OPTIONS": "quarantine_size_mb=0", "MALLOC_ARENA_MAX": "1"}
    with serving(model, "--sequences", 4, "--queue", 1000, "--context", 512, env=env) as server:
        memory, files = usage_after(server, range(1000))
        later_memory, later_files = usage_after(server, range(1000, 3000))
    print(f"{memory} kB and {files} files, then {later_memory} kB and {later_files} files")
    assert later_memory < memory + 2048 and later_files <= files
