"""Language models through the C interface, by `pumice bench llm`, and through llama.cpp's benchmarks."""

import dataclasses
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from typing import Any, Self

from . import models
from .cases import PUMICE, Case, Failure, Input, Resource, Setup, Target, Task, Timings, Work, existing, timer, work_on
from .models import Model

LLAMA = "llama.cpp"
MODEL_7B = Model(models.LLAMA2_7B, "Q4_0", 32)
MODEL_8B = Model(models.LLAMA3_8B, "Q4_K_M", 32)
MODEL_1B = Model(models.LLAMA3_1B, "Q4_0", 16)
MODEL_135M = Model(models.SMOLLM2_135M, "Q8_0", 30)


@dataclasses.dataclass(frozen=True)
class Tokens(Task):
    model: Model
    kind: str  # one of `bench llm`'s tests: read, generate or sample
    count: int
    depth: int = 0
    sequences: int = 1
    target: Target = Target.GPU

    def inputs(self) -> list[Input]:
        return [self.model]

    def work(self) -> Work:
        tokens, depth = (self.count, self.depth) if self.kind == "read" else (1, self.depth + (self.count - 1) / 2)
        size, operations = self.model.step_work(self.sequences, tokens, depth)
        return work_on(self.target, size / tokens / self.sequences, operations / tokens / self.sequences)

    def needs_rehearsal(self) -> bool:
        return self.target is not Target.CPU and self.kind != "sample"

    def shrunk(self) -> Self:
        return dataclasses.replace(self, model=self.model.shrunk(), count=min(self.count, 8), depth=min(self.depth, 8))

    def case(self, table: str, title: str = "") -> Case:
        name = f"{title or self.model.title}, {self.kind} {self.count:,}"
        name += f" after {self.depth:,}" * (self.depth > 0) + f", {self.sequences} sequences" * (self.sequences > 1)
        return Case(table, name, "tokens/s", self, [time_pumice, time_llama if self.sequences == 1 else time_batches])


@dataclasses.dataclass(frozen=True)
class Start(Task):
    """From starting the process to the logits after 128 tokens, with the file in the page cache."""

    model: Model
    has_caches: bool

    def inputs(self) -> list[Input]:
        return [self.model]

    def work(self) -> Work:
        return {Resource.LINK: self.model.step_work(1, 1, 0)[0]}

    def shrunk(self) -> Self:
        return dataclasses.replace(self, model=self.model.shrunk())

    def environments(self) -> Iterator[dict[str, str]]:
        """One for each run. The last counts, and any before it fills the caches."""
        if self.has_caches:
            yield from ({}, {})
            return
        with tempfile.TemporaryDirectory() as empty:
            yield {"XDG_CACHE_HOME": empty, "__GL_SHADER_DISK_CACHE": "0", "MESA_SHADER_CACHE_DISABLE": "true"}


def counts_of(tasks: list[Tokens], kind: str) -> str:
    return ",".join(str(task.count) for task in tasks if task.kind == kind) or "0"


@timer(PUMICE, lambda task: (task.model, task.target, task.depth, task.sequences))
def time_pumice(setup: Setup, tasks: list[Tokens]) -> Timings[Tokens]:
    first = tasks[0]
    generated = max((task.count for task in tasks if task.kind != "read"), default=0)
    options = ["-p", counts_of(tasks, "read"), "-n", generated, "--depth", first.depth, "-r", setup.repeats]
    options += ["--sequences", first.sequences] * (first.sequences > 1)
    tests = setup.bench("llm", setup.path(first.model), *options, target=first.target)["tests"]
    rates = {(test["work"], test["tokens"]): test["tokens_per_s"] for test in tests}
    return ((task, 1 / rates[task.kind, task.count]) for task in tasks)


@timer(PUMICE)
def start_pumice(setup: Setup, tasks: list[Start]) -> Timings[Start]:
    options = setup.path(tasks[0].model), "-p", 128, "-n", 0, "-r", 1
    yield tasks[0], [setup.bench("llm", *options, env=env)["first_token_s"] for env in tasks[0].environments()][-1]


def run_llama(setup: Setup, name: str, target: Target, *options: object, env: Mapping[str, str] = {}) -> Iterator[Any]:
    """Gives each line of JSON as it is printed. Flash attention and large batches are its best settings."""
    command = [existing(setup.llama / name), *options, "-fa", 1, "-ub", 2048]
    command += ["-ngl", 0, "-dev", "none", "-t", setup.threads] if target is Target.CPU else ["-ngl", 999]
    switches = {"GGML_VK_DISABLE_COOPMAT": "1", "GGML_VK_DISABLE_COOPMAT2": "1"} if target is Target.PLAIN else {}
    environment = {**os.environ, **switches, **env}
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        with subprocess.Popen([*map(str, command)], env=environment, stdout=subprocess.PIPE, stderr=log) as process:
            yield from (json.loads(line) for line in process.stdout or () if line.startswith(b"{"))
        log.seek(0)
        notices = log.read()
    if target is not Target.CPU and "int dot: 0" in notices:
        print("llama.cpp runs without integer dot products; if the GPU has them, its glslc was too old")
    if process.returncode:
        raise Failure(f"{name} ended with status {process.returncode}: {notices[-800:].strip()}")


@timer(LLAMA, lambda task: (task.model, task.target, task.depth))
def time_llama(setup: Setup, tasks: list[Tokens]) -> Timings[Tokens]:
    first = tasks[0]
    options = ["-m", setup.path(first.model), "-d", first.depth, "-r", setup.repeats, "-o", "jsonl"]
    options += "-p", counts_of(tasks, "read"), "-n", counts_of(tasks, "generate")
    for line in run_llama(setup, "llama-bench", first.target, *options):
        if first.target is not Target.CPU and not line["gpu_info"]:
            raise Failure("llama.cpp found no GPU")
        kind, count = ("read", line["n_prompt"]) if line["n_prompt"] else ("generate", line["n_gen"])
        yield dataclasses.replace(first, kind=kind, count=count), 1 / statistics.median(line["samples_ts"])


@timer(LLAMA, lambda task: (task.model, task.target, task.depth, task.count))
def time_batches(setup: Setup, tasks: list[Tokens]) -> Timings[Tokens]:
    """One run each, after two steps to warm up."""
    first, by_size = tasks[0], {task.sequences: task for task in tasks}
    options = ["-m", setup.path(first.model), "-c", max(by_size) * (first.depth + first.count + 256)]
    options += "-npp", first.depth, "-ntg", f"2,{first.count}", "-npl", ",".join(map(str, by_size))
    options += "--output-format", "jsonl"
    for line in run_llama(setup, "llama-batched-bench", first.target, *options):
        if line["tg"] == first.count:
            yield by_size[line["pl"]], 1 / line["speed_tg"]


@timer(LLAMA)
def start_llama(setup: Setup, tasks: list[Start]) -> Timings[Start]:
    options = "-m", setup.path(tasks[0].model), "-p", 128, "-n", 0, "-r", 1, "--no-warmup", "-o", "jsonl"
    for env in tasks[0].environments():
        start = time.perf_counter()
        times = [time.perf_counter() - start for _ in run_llama(setup, "llama-bench", Target.GPU, *options, env=env)]
    yield tasks[0], times[0]


def both_ways(model: Model, generated: int = 128, read: int = 512, target: Target = Target.GPU) -> list[Tokens]:
    return [Tokens(model, "generate", generated, target=target), Tokens(model, "read", read, target=target)]


def cases() -> Iterator[Case]:
    for model in MODEL_7B, MODEL_8B, MODEL_1B, MODEL_135M:
        yield from (task.case("models") for task in both_ways(model))
    yield Tokens(MODEL_8B, "read", 4096).case("models")
    yield Tokens(MODEL_8B, "generate", 128, depth=8192).case("models")
    yield Tokens(MODEL_8B, "generate", 128, depth=128, sequences=16).case("models")
    for model in MODEL_8B, MODEL_1B:
        yield from (Tokens(model, "read", count).case("prompts") for count in (1, 7, 33, 200, 8000))
    yield from (Tokens(MODEL_8B, "generate", 32, 32, sequences).case("sequences") for sequences in (2, 5, 12, 33, 64))
    for shape, layers in models.OTHER_SHAPES.items():
        yield from (task.case("families") for task in both_ways(Model(shape, "Q4_K_M", layers), 64))
    for kind in models.TYPES:
        yield from (task.case("types", kind) for task in both_ways(Model(models.LLAMA2_7B, kind, 4, uniform=True), 64))
    for model, has_caches in (MODEL_8B, True), (MODEL_8B, False), (MODEL_135M, True):
        name = f"{model.title}, {'with' if has_caches else 'without'} shader caches"
        yield Case("start", name, "s", Start(model, has_caches), [start_pumice, start_llama])
    for model in MODEL_7B, MODEL_8B, MODEL_1B, Model(models.LLAMA3_1B, "F16", 16), MODEL_135M:
        yield from (task.case("plain") for task in both_ways(model, 64, target=Target.PLAIN))
    yield from (Tokens(MODEL_8B, "read", count, target=Target.PLAIN).case("plain") for count in (2, 7, 33, 200))
    for recipe in "Q4_0", "Q4_K_M", "Q8_0", "F16":
        yield from (task.case("cpu") for task in both_ways(Model(models.LLAMA3_1B, recipe, 16), 16, 128, Target.CPU))
    yield from (Tokens(MODEL_1B, "read", count, target=Target.CPU).case("cpu") for count in (4, 7, 33))
    yield from (Tokens(MODEL_1B, "generate", 16, 32, count, Target.CPU).case("cpu") for count in (3, 12))
