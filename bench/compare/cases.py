"""What every benchmark is made of: a task, the timers that measure it, and the setup that they run in."""

import dataclasses
import enum
import importlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, Protocol, Self, TypeVar

ROOT = Path(__file__).parents[2]
PUMICE = "Pumice"


class Failure(Exception):
    """A program that a benchmark ran has failed."""


class Absent(Exception):
    """A peer or an input is not there."""


class Target(enum.Enum):
    GPU = "gpu"
    PLAIN = "plain"  # the GPU with its matrix units switched off
    CPU = "cpu"


class Resource(enum.StrEnum):
    """Hardware that bounds a task, in bytes or operations."""

    MEMORY = "memory"
    MATRIX = "matrix"
    PLAIN = "plain"
    LINK = "link"
    CPU_MEMORY = "cpu-memory"
    CPU = "cpu"


Work = Mapping[Resource, float]


def work_on(target: Target, size: float, operations: float) -> Work:
    if target is Target.CPU:
        return {Resource.CPU_MEMORY: size, Resource.CPU: operations}
    return {Resource.MEMORY: size, Resource.MATRIX if target is Target.GPU else Resource.PLAIN: operations}


@dataclasses.dataclass(frozen=True)
class Setup:
    build: Path
    inputs: Path
    llama: Path  # the folder of its programs
    device: str
    threads: int
    repeats: int

    def command(self, *arguments: object, target: Target = Target.GPU) -> list[str]:
        where = ["cpu", "--threads", self.threads] if target is Target.CPU else [self.device]
        return [*map(str, [self.build / "pumice", *arguments, "--device", *where])]

    def bench(self, *arguments: object, target: Target = Target.GPU, env: Mapping[str, str] = {}) -> Any:
        """The JSON of `pumice bench ...`."""
        switches = {"PUMICE_DISABLE": "matrix"} if target is Target.PLAIN else {}
        return json.loads(output_of(self.command("bench", *arguments, "--json", target=target), {**switches, **env}))

    def path(self, needed: "Input") -> Path:
        return existing(self.inputs / needed.file_name)

    def module(self, name: str) -> ModuleType:
        """The build's Python package, or a module of the tests, which import their neighbours by their bare names."""
        os.environ["PUMICE_BUILD"] = str(self.build)
        folders = self.build / "python", ROOT / "tests", ROOT / "tests" / name.split(".")[0]
        sys.path[:0] = [str(folder) for folder in folders if str(folder) not in sys.path]
        return optional_module(name)


class Input(Protocol):
    """A file or folder that `prepare` makes."""

    @property
    def file_name(self) -> str: ...

    def write(self, setup: Setup, path: Path) -> None: ...


@dataclasses.dataclass(frozen=True)
class Task:
    """Work to be timed. Equal tasks are timed once."""

    def inputs(self) -> Sequence[Input]:
        return ()

    def work(self) -> Work:
        """The least that one item takes: a token, a frame, a record or a call."""
        return {}

    def needs_rehearsal(self) -> bool:
        """Whether to run once beforehand, to fill the shader caches. A GPU may slow down while kernels compile."""
        return False

    def shrunk(self) -> Self:
        """The same path through the code, in a fraction of a second."""
        return self


T = TypeVar("T", bound=Task)
Timings = Iterator[tuple[T, float]]


@dataclasses.dataclass(frozen=True)
class Timer(Generic[T]):
    """Gives the seconds that one item of each task takes. Tasks of one `batch` come in one call, to share a process."""

    contender: str
    measure: Callable[[Setup, list[T]], Timings[T]]
    batch: Callable[[T], Hashable]


def timer(
    contender: str, batch: Callable[[Any], Hashable] = lambda task: task
) -> Callable[[Callable[[Setup, list[T]], Timings[T]]], Timer[T]]:
    return lambda measure: Timer(contender, measure, batch)


@dataclasses.dataclass(frozen=True)
class Case:
    """A row of a table. Its unit is a time, or a count of items a second."""

    table: str
    name: str
    unit: str
    task: Task
    timers: Sequence[Timer[Any]]
    baseline: "Case | None" = None  # stands in for a peer: the same work through the bare C interface

    @property
    def key(self) -> str:
        return f"{self.table}/{self.name}"


def existing(path: Path) -> Path:
    if not path.exists():
        raise Absent(f"{path} has not been prepared")
    return path


def optional_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise Absent(str(error)) from error


def output_of(command: Sequence[object], env: Mapping[str, str] = {}) -> str:
    if not shutil.which(str(command[0])):
        raise Absent(f"there is no program {command[0]}")
    result = subprocess.run(list(map(str, command)), env={**os.environ, **env}, capture_output=True, text=True)
    if result.returncode:
        raise Failure(f"{command[0]} ended with status {result.returncode}: {result.stderr[-800:].strip()}")
    return result.stdout


def median_seconds(work: Callable[[], object], repeats: int, clock: Callable[[], float] = time.perf_counter) -> float:
    """After one run to warm up."""
    samples = []
    for _ in range(repeats + 1):
        start = clock()
        work()
        samples.append(clock() - start)
    return statistics.median(samples[1:])
