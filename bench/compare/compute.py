"""Products, attention, the cost of a dispatch, and circuits, beside PyTorch and wgpu."""

import dataclasses
import json
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from .cases import (
    PUMICE,
    ROOT,
    Case,
    Resource,
    Setup,
    Target,
    Task,
    Timings,
    Work,
    median_seconds,
    output_of,
    timer,
    work_on,
)
from .sam import torch_on

WEIGHT_BITS = {"f16": 16, "q8_0": 8.5, "q4_0": 4.5, "q4tp": 4.17}
CELLS_IN = {"search": 32, "sha1": 64}
QUEUED_CALLS = 50


@dataclasses.dataclass(frozen=True)
class Product(Task):
    type: str
    m: int
    n: int
    k: int

    def options(self) -> list[object]:
        return ["matmul", "--type", self.type, "--shape", f"{self.m},{self.n},{self.k}"]

    def work(self) -> Work:
        size = self.n * self.k * WEIGHT_BITS[self.type] / 8 + 4 * self.m * (self.n + self.k)
        return work_on(Target.GPU, size, 2 * self.m * self.n * self.k)

    def shrunk(self) -> Self:
        return dataclasses.replace(self, m=3, n=33, k=64)

    def in_torch(self, torch: Any, place: dict[str, Any]) -> Callable[[], Any]:
        activations, weights = (torch.randn(rows, self.k, **place) for rows in (self.m, self.n))
        return lambda: activations @ weights.T


@dataclasses.dataclass(frozen=True)
class Attention(Task):
    tokens: int
    heads: int
    key_heads: int
    head_size: int
    causal: bool

    def options(self) -> list[object]:
        sizes = "--queries", self.tokens, "--heads", self.heads, "--key-heads", self.key_heads
        return ["attention", *sizes, "--head-size", self.head_size, *["--causal"] * self.causal]

    def work(self) -> Work:
        elements, keys_seen = self.tokens * self.head_size, (self.tokens + 1) / 2 if self.causal else self.tokens
        return work_on(Target.GPU, 8 * elements * (self.heads + self.key_heads), 4 * elements * self.heads * keys_seen)

    def shrunk(self) -> Self:
        return dataclasses.replace(self, tokens=5)

    def in_torch(self, torch: Any, place: dict[str, Any]) -> Callable[[], Any]:
        heads = self.heads, self.key_heads, self.key_heads
        inputs = [torch.randn(1, count, self.tokens, self.head_size, **place) for count in heads]
        attend = torch.nn.functional.scaled_dot_product_attention
        return lambda: attend(*inputs, is_causal=self.causal, enable_gqa=self.key_heads < self.heads)


@dataclasses.dataclass(frozen=True)
class Dispatch(Task):
    key: str  # in the JSON of `bench dispatch`
    count: int = 2048

    def shrunk(self) -> Self:
        return dataclasses.replace(self, count=4)


@dataclasses.dataclass(frozen=True)
class Records(Task):
    """Records of f32, from the host's memory to results there."""

    program: str
    count: int
    target: Target = Target.GPU

    def work(self) -> Work:
        return {Resource.CPU_MEMORY if self.target is Target.CPU else Resource.LINK: 4 * CELLS_IN[self.program]}

    def shrunk(self) -> Self:
        return dataclasses.replace(self, program="search", count=100)


@timer(PUMICE)
def time_graph(setup: Setup, tasks: list[Product | Attention]) -> Timings[Product | Attention]:
    yield tasks[0], setup.bench(*tasks[0].options(), "-r", setup.repeats)["results"][0]["seconds"]


@timer("PyTorch")
def time_torch(setup: Setup, tasks: list[Product | Attention]) -> Timings[Product | Attention]:
    torch, place = torch_on(setup, Target.GPU)
    call = tasks[0].in_torch(torch, place)

    def queue_and_wait() -> None:
        for _ in range(QUEUED_CALLS):
            result = call()
        result[(0,) * result.ndim].item()

    yield tasks[0], median_seconds(queue_and_wait, setup.repeats) / QUEUED_CALLS


@timer(PUMICE, lambda task: None)
def time_dispatch(setup: Setup, tasks: list[Dispatch]) -> Timings[Dispatch]:
    result = setup.bench("dispatch", "-n", tasks[0].count)
    return ((task, result[task.key] / 1e6) for task in tasks)


@timer(PUMICE)
def dispatch_from_python(setup: Setup, tasks: list[Dispatch]) -> Timings[Dispatch]:
    task, pumice = tasks[0], setup.module("pumice")
    with pumice.Device(setup.device) as device:
        kernel = pumice.Kernel((ROOT / "cli/compute/bench_dispatch.wgsl").read_text(), device=device)
        counts = pumice.Buffer(np.zeros(4096, np.uint32), device=device)

        def dispatch() -> None:
            for _ in range(task.count):
                kernel(counts, groups=16)
            device.wait()

        seconds = median_seconds(dispatch, setup.repeats)
        assert (counts.numpy() == task.count * (setup.repeats + 1)).all()
    yield task, seconds / task.count


@timer("wgpu", lambda task: None)
def dispatch_in_wgpu(setup: Setup, tasks: list[Dispatch]) -> Timings[Dispatch]:
    result = json.loads(output_of([setup.build / "bench" / "wgpu_dispatch"]))
    return ((task, result[task.key] / 1e6) for task in tasks)


@timer(PUMICE)
def time_circuit(setup: Setup, tasks: list[Records]) -> Timings[Records]:
    task = tasks[0]
    options = task.program, "--flat", "-n", task.count, "--repeats", setup.repeats
    yield task, 1 / setup.bench("circuit", *options, target=task.target)["records_per_s"]


@timer("wgpu")
def circuit_in_wgpu(setup: Setup, tasks: list[Records]) -> Timings[Records]:
    command = setup.build / "bench" / "wgpu_circuit", tasks[0].program, tasks[0].count
    yield tasks[0], 1 / json.loads(output_of(command))["records_per_s"]


def cases() -> Iterator[Case]:
    for product in [
        Product("f16", 4096, 4096, 4096),
        Product("f16", 1001, 3001, 1999),
        Product("f16", 65537, 97, 96),
        Product("f16", 130, 130, 50000),
        Product("q4tp", 2085, 9216, 2304),
        Product("q8_0", 77, 11003, 4128),
        Product("q4_0", 3, 50257, 1600),
    ]:
        name = f"{product.type} product, {product.m} x {product.n} x {product.k}"
        yield Case("tensors", name, "µs", product, [time_graph, time_torch])
    for attention in Attention(4096, 32, 32, 128, causal=False), Attention(1501, 12, 4, 80, causal=True):
        name = f"attention, {attention.tokens} tokens, {attention.heads} heads of {attention.head_size}"
        name += ", causal" * attention.causal
        yield Case("tensors", name, "µs", attention, [time_graph, time_torch])
    for name, key, timers in [
        ("one dispatch and a read-back", "round_trip_us", [time_dispatch, dispatch_in_wgpu]),
        ("dependent dispatches, each", "dependent_us", [time_dispatch, dispatch_in_wgpu]),
        ("independent dispatches, replayed, each", "replayed_independent_us", [time_dispatch]),
        ("dependent dispatches from Python, each", "dependent_us", [dispatch_from_python]),
    ]:
        yield Case("dispatch", name, "µs", Dispatch(key), timers)
    for records in Records("search", 1000), Records("search", 4_000_000), Records("sha1", 1_000_000):
        name = f"{records.program}, {records.count:,} records"
        yield Case("circuits", name, "million records/s", records, [time_circuit, circuit_in_wgpu])
