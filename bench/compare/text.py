"""Tokenizers beside the `tokenizers` package, and grammars, in processor time on one thread."""

import dataclasses
import json
import os
import resource
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .cases import (
    PUMICE,
    ROOT,
    Case,
    Failure,
    Input,
    Setup,
    Task,
    Timings,
    median_seconds,
    optional_module,
    output_of,
    timer,
)

TITLES = {"llama2": "Llama 2", "llama3": "Llama 3", "tekken": "Tekken", "qwen2": "Qwen2", "gemma": "Gemma"}
PROSE = "The quick brown fox, who said nothing, jumped over 12 lazy dogs near the river. "
# A schema, and a value that it allows.
GRAMMARS: dict[str, tuple[object, object]] = {
    "any object, mostly strings": (
        {"type": "object"},
        {f"key{i}": {"text": PROSE * 2, "n": [i, 2.5]} for i in range(10)},
    ),
    "strings of at most 400 characters": ({"items": {"maxLength": 400}}, [PROSE * 4] * 5),
    "strings of at most 15 characters": ({"items": {"maxLength": 15}}, ["hello world"] * 50),
    "a pattern of wide classes with a count": ({"items": {"pattern": "^[A-Za-z0-9 ,.]{1,200}$"}}, [PROSE * 2] * 3),
}


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """A published tokenizer, which the tests rebuild from Python packages."""

    family: str

    @property
    def file_name(self) -> str:
        return f"tokenizer-{self.family}"

    def write(self, setup: Setup, path: Path) -> None:
        path.mkdir()
        setup.module("text.real_tokenizers").write_folder(path, self.family)


@dataclasses.dataclass(frozen=True)
class Corpus:
    """Pumice's own manual and sources."""

    file_name: str = "corpus.txt"

    def write(self, setup: Setup, path: Path) -> None:
        files = sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("src/**/*.c")])
        path.write_bytes(b"".join(file.read_bytes() for file in files))


@dataclasses.dataclass(frozen=True)
class Text(Task):
    vocabulary: Vocabulary
    kind: str  # load, encode, or a key of GRAMMARS

    def inputs(self) -> list[Input]:
        return [self.vocabulary, Corpus()]


def processor_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def tokenize(setup: Setup, vocabulary: Vocabulary, *text: object) -> str:
    return output_of([setup.build / "pumice", "tokenize", setup.path(vocabulary), "--control-tokens", *text])


@timer(PUMICE, lambda task: task.vocabulary)
def time_pumice(setup: Setup, tasks: list[Text]) -> Timings[Text]:
    """Loading includes starting the command, and encoding includes printing the ids."""
    vocabulary, corpus = tasks[0].vocabulary, setup.path(Corpus())
    load = median_seconds(lambda: tokenize(setup, vocabulary, ""), setup.repeats, processor_seconds)
    whole = median_seconds(lambda: tokenize(setup, vocabulary, "--file", corpus), setup.repeats, processor_seconds)
    return ((task, load if task.kind == "load" else (whole - load) / corpus.stat().st_size) for task in tasks)


@timer("tokenizers", lambda task: task.vocabulary)
def time_peer(setup: Setup, tasks: list[Text]) -> Timings[Text]:
    """It gets the text whole and as a batch of paragraphs, with no offsets, and its better time counts."""
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    vocabulary, corpus = tasks[0].vocabulary, setup.path(Corpus())

    def load() -> Any:
        return optional_module("tokenizers").Tokenizer.from_file(str(setup.path(vocabulary) / "tokenizer.json"))

    def encoding_seconds(texts: list[str]) -> float:
        return median_seconds(lambda: peer.encode_batch_fast(texts), setup.repeats, processor_seconds)

    peer, text = load(), corpus.read_bytes().decode()
    if json.loads(tokenize(setup, vocabulary, "--file", corpus)) != peer.encode_batch_fast([text])[0].ids:
        raise Failure(f"the ids of {vocabulary.family} differ")
    for task in tasks:
        if task.kind == "load":
            yield task, median_seconds(load, setup.repeats, processor_seconds)
        else:
            yield task, min(map(encoding_seconds, ([text], text.split("\n\n")))) / corpus.stat().st_size


@timer(PUMICE, lambda task: task.vocabulary)
def time_grammar(setup: Setup, tasks: list[Text]) -> Timings[Text]:
    """The mask of each token along a text that the grammar allows, through the tests' driver."""
    with setup.module("serve.driving").driver_for(setup.path(tasks[0].vocabulary)) as driver:
        for task in tasks:
            schema, value = (json.dumps(part, indent=2) for part in GRAMMARS[task.kind])
            ids = driver("encode", text=value)["ids"]
            compiled, followed = driver("follow", text=schema, ids=[]), driver("follow", text=schema, ids=ids)
            if followed["taken"] != len(ids):
                raise Failure(f"{task.kind}: the grammar refuses the text")
            yield task, (followed["seconds"] - compiled["seconds"]) / len(ids)


def cases() -> Iterator[Case]:
    for kind, unit in {"load": "ms", "encode": "MB/s"}.items():
        for family, title in TITLES.items():
            yield Case("tokenizers", f"{title}, {kind}", unit, Text(Vocabulary(family), kind), [time_pumice, time_peer])
    for name in GRAMMARS:
        yield Case("grammars", name, "µs", Text(Vocabulary("qwen2"), name), [time_grammar])
