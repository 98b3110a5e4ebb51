"""Generating as applications do it, with sampling and text: from C, the command, Python and the server."""

import asyncio
import dataclasses
import json
import os
import re
import statistics
import subprocess
import time
from collections.abc import Iterator

from .cases import PUMICE, Case, Failure, Setup, Timings, median_seconds, timer
from .language import MODEL_1B, MODEL_8B, Tokens, time_pumice
from .models import END_TOKEN

# What `bench llm` and `run` take for a model that recommends nothing.
SAMPLING = {"temperature": 0.7, "top_k": 40, "top_p": 0.95}


@timer(PUMICE)
def time_command(setup: Setup, tasks: list[Tokens]) -> Timings[Tokens]:
    """From the first word that `pumice run` prints to the last."""
    task = tasks[0]
    command = setup.command(
        "run", setup.path(task.model), "w", "-n", task.count + 1, "--logit-bias", f"{END_TOKEN}=-inf"
    )
    samples = []
    for _ in range(setup.repeats):
        with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0) as process:
            assert process.stdout
            times = []
            while process.stdout.read(1):
                times.append(time.perf_counter())
        if process.returncode:
            raise Failure(f"pumice run ended with status {process.returncode}")
        samples.append((times[-1] - times[0]) / task.count)
    yield task, statistics.median(samples)


@timer(PUMICE)
def time_python(setup: Setup, tasks: list[Tokens]) -> Timings[Tokens]:
    task, pumice = tasks[0], setup.module("pumice")
    with pumice.Device(setup.device) as device, pumice.Model(setup.path(task.model), device=device) as model:

        def generate() -> str:
            return "".join(model.generate([1], max_tokens=task.count, ignore_end=True, **SAMPLING))

        yield task, median_seconds(generate, setup.repeats) / task.count


async def complete(port: int, prompt: int, count: int) -> None:
    """Reads one streamed answer to its end."""
    request = {"prompt": [prompt], "seed": prompt, "max_tokens": count, "ignore_eos": True, "stream": True}
    body = json.dumps({**request, **SAMPLING, "stream_options": {"include_usage": True}})
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(
        f"POST /v1/completions HTTP/1.0\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    )
    reply = await reader.read()
    writer.close()
    if not re.search(rb'"completion_tokens":%d\b' % count, reply):
        raise Failure(f"a request failed: {reply[-500:]!r}")


def port_of(server: subprocess.Popen[str]) -> int:
    notices = ""
    for line in server.stderr or ():
        notices += line
        if address := re.search(r"127\.0\.0\.1:(\d+)/v1", line):
            return int(address[1])
    raise Failure(f"the server did not start: {notices}")


@timer(PUMICE)
def time_server(setup: Setup, tasks: list[Tokens]) -> Timings[Tokens]:
    """A client for each sequence, over loopback, from the first request to the last byte."""
    task = tasks[0]

    async def ask_together(port: int) -> None:
        await asyncio.gather(*(complete(port, client, task.count) for client in range(task.sequences)))

    options = "--sequences", task.sequences, "--context", task.count + 1, "--port", 0
    environment = {name: value for name, value in os.environ.items() if name != "PUMICE_API_KEY"}
    command = setup.command("serve", setup.path(task.model), *options)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            port = port_of(server)
            seconds = median_seconds(lambda: asyncio.run(ask_together(port)), setup.repeats)
        finally:
            server.terminate()
    yield task, seconds / task.count / task.sequences


def cases() -> Iterator[Case]:
    alone = {"C": time_pumice, "`pumice run`": time_command, "Python": time_python, "server": time_server}
    together = {"C": time_pumice, "server": time_server}
    for model, sequences in (MODEL_8B, 1), (MODEL_8B, 8), (MODEL_1B, 1), (MODEL_1B, 16):
        bare = Tokens(model, "generate", 128, sequences=sequences)
        for name, timed_by in (alone if sequences == 1 else together).items():
            title = f"{model.title}, {f'{sequences} sequences, ' * (sequences > 1)}{name}"
            baseline = Case("interfaces", title, "tokens/s", bare, [time_pumice])
            yield Case("interfaces", title, "tokens/s", dataclasses.replace(bare, kind="sample"), [timed_by], baseline)
