"""Times `pumice tokenize` against the tokenizers package on one thread, after checking that their ids are equal.

Times are processor time, the least of several runs. Pumice's include starting the command and printing the ids. The
package gets the text whole and as a batch of paragraphs, with no offsets, and its better time counts."""

import argparse
import json
import os
import resource
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from tokenizers import Tokenizer

RUNS = 3


def processor_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def least_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(RUNS):
        start = processor_seconds()
        result = work()
        times.append(processor_seconds() - start)
        del result
    return min(times)


def compare(pumice: Path, folder: Path, text_file: Path) -> str:
    def tokenize(*arguments: str | Path) -> bytes:
        return subprocess.check_output([pumice, "tokenize", folder, "--control-tokens", *arguments])

    source, text = folder / "tokenizer.json", text_file.read_bytes().decode()
    peer, paragraphs = Tokenizer.from_file(str(source)), text.split("\n\n")
    if json.loads(tokenize("--file", text_file)) != peer.encode_batch_fast([text])[0].ids:
        raise SystemExit(f"{folder}: the ids differ")
    load, peer_load = least_seconds(lambda: tokenize("")), least_seconds(lambda: Tokenizer.from_file(str(source)))
    seconds = least_seconds(lambda: tokenize("--file", text_file)) - load
    peer_seconds = min(
        least_seconds(lambda: peer.encode_batch_fast([text])), least_seconds(lambda: peer.encode_batch_fast(paragraphs))
    )
    megabytes = text_file.stat().st_size / 1e6
    return (
        f"| {folder.name} | {source.stat().st_size / 1e6:.1f} | {load:.2f} | {peer_load:.2f} "
        f"| {megabytes / seconds:.1f} | {megabytes / peer_seconds:.1f} | {peer_seconds / seconds:.1f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pumice", type=Path, default=Path("build/pumice"))
    parser.add_argument("text", type=Path, help="a few megabytes of UTF-8")
    parser.add_argument("folders", type=Path, nargs="+", help="each with a tokenizer.json")
    arguments = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    print("| Tokenizer | File, MB | Load, s | `tokenizers` | Text, MB/s | `tokenizers` | Ratio |")
    print("|---|---|---|---|---|---|---|")
    for folder in arguments.folders:
        print(compare(arguments.pumice, folder, arguments.text), flush=True)


if __name__ == "__main__":
    main()
