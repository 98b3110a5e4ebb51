"""The command line: build the peers, prepare the inputs, run the cases, and report."""

import argparse
import dataclasses
import datetime
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Hashable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from . import chart, compute, interfaces, language, peers, report, sam, text
from .cases import PUMICE, Absent, Case, Failure, Input, Resource, Setup, Task, Timer, output_of
from .results import Results

# For each task, the cases that it is timed for, and the column that it fills in each.
Batch = dict[Task, list[tuple[Case, str]]]


def select(options: argparse.Namespace) -> list[Case]:
    cases = [case for module in (language, interfaces, sam, compute, text) for case in module.cases()]
    chosen = [case for case in cases if any(re.search(pattern, case.key) for pattern in options.cases or [""])]
    if not chosen:
        raise SystemExit("no case has such a name; `list` prints them")
    return chosen


def batches_of(cases: list[Case], options: argparse.Namespace) -> dict[tuple[Timer[Any], Hashable], Batch]:
    """Pumice's come first, before a peer in this process holds on to the GPU."""
    batches: dict[tuple[Timer[Any], Hashable], Batch] = defaultdict(lambda: defaultdict(list))
    for case in cases:
        for timed in filter(None, (case, case.baseline)):
            task = timed.task.shrunk() if options.shrink else timed.task
            for timer in timed.timers:
                if not options.only or timer.contender in options.only:
                    title = options.llama_title if timer.contender == language.LLAMA else timer.contender
                    column = title if timed is case else report.BASELINE
                    batches[timer, timer.batch(task)][task].append((case, column))
    return dict(sorted(batches.items(), key=lambda item: item[0][0].contender != PUMICE))


def make(setup: Setup, needed: Input) -> None:
    with tempfile.TemporaryDirectory(dir=setup.inputs) as folder:
        try:
            needed.write(setup, Path(folder, needed.file_name))
        except Absent as problem:
            print(f"skipped {needed.file_name}: {problem}", file=sys.stderr)
            return
        Path(folder, needed.file_name).rename(setup.inputs / needed.file_name)
    print("made", needed.file_name, flush=True)


def prepare(setup: Setup, options: argparse.Namespace) -> None:
    tasks = [task for batch in batches_of(select(options), options).values() for task in batch]
    inputs = {needed.file_name: needed for task in tasks for needed in task.inputs()}
    missing = [needed for name, needed in inputs.items() if not (setup.inputs / name).exists()]
    setup.inputs.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(setup.threads) as pool:
        list(pool.map(make, [setup] * len(missing), missing))


def hardware_of(setup: Setup) -> str:
    devices = json.loads(output_of([setup.build / "pumice", "devices", "--json"], {"PUMICE_DEVICE": setup.device}))[
        "devices"
    ]
    used = [device for device in devices if device["chosen"] or device["kind"] == "cpu"]
    threads = f"{setup.threads} threads for the CPU's cases; medians of {setup.repeats}"
    return "; ".join([*(f"{device['name']} ({device['driver']})" for device in used), threads])


def run(setup: Setup, options: argparse.Namespace) -> None:
    results, failures, start = Results.load(options.results), 0, time.monotonic()
    options.results.parent.mkdir(parents=True, exist_ok=True)
    results.runs[options.name] = hardware_of(setup)
    for (timer, _), batch in batches_of(select(options), options).items():
        try:
            if not (options.cold or options.shrink) and any(task.needs_rehearsal() for task in batch):
                list(timer.measure(dataclasses.replace(setup, repeats=1), list(batch)))
            for task, seconds in timer.measure(setup, list(batch)):
                for case, column in batch[task]:
                    results.record(case.key, column, seconds, options.name)
                    figure = f"{report.in_unit(seconds, case.unit)} {case.unit}"
                    print(f"{time.monotonic() - start:5.1f} s  {case.key}: {column} {figure}", flush=True)
                results.save(options.results)
        except (Absent, Failure) as problem:
            failures += isinstance(problem, Failure)
            case, _ = next(iter(batch.values()))[0]
            verb = "FAILED" if isinstance(problem, Failure) else "skipped"
            print(f"{verb} {case.key} and its batch, for {timer.contender}: {problem}", file=sys.stderr, flush=True)
    if failures:
        raise SystemExit(f"{failures} batches failed")


def write_report(options: argparse.Namespace) -> None:
    if not options.results.exists():
        raise SystemExit(f"there are no results in {options.results}")
    results = Results.load(options.results)
    if options.peak:
        results.peaks |= dict(options.peak)
        results.save(options.results)
    tables = report.tables_of(select(options), results)
    for page in options.page:
        page.write_text(report.with_tables(page.read_text(), tables))
    if options.chart:
        options.chart.write_text(chart.draw(select(options), results))
    if not options.page and not options.chart:
        print(*(f"## {name}\n\n{table}" for name, table in tables.items()), sep="\n")


def peak(setting: str) -> tuple[Resource, float]:
    name, rate = setting.split("=")
    return Resource(name), float(rate)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench.compare", description="Times Pumice beside its peers.")
    add = parser.add_argument
    add("step", choices=["list", "peers", "prepare", "run", "report"])
    add("cases", nargs="*", help="regular expressions for the names that `list` prints (default: all)")
    add("--build", type=Path, default=Path("build-test"), help="a build with tests (default: %(default)s)")
    add("--work", type=Path, default=Path("build-compare"), help="for peers and inputs (default: %(default)s)")
    add("--results", type=Path, help="the JSON file to add to or report (default: WORK/results.json)")
    add("--llama", type=Path, metavar="DIR", help="with a ready-made llama-bench and llama-batched-bench")
    add("--llama-title", default=language.LLAMA, metavar="TEXT", help="of its column, such as 'llama.cpp CUDA'")
    add("--device", default="gpu", help="Pumice's (default: %(default)s)")
    add("--threads", type=int, default=os.cpu_count(), help="for the CPU's cases, for building and for preparing")
    add("--repeats", type=int, default=5, help="take the median of so many (default: %(default)s)")
    add("--cold", action="store_true", help="do not run each model once beforehand")
    add("--only", action="append", metavar="CONTENDER", help="time only this column, such as Pumice; may repeat")
    add("--shrink", action="store_true", help="take tiny inputs, to try the script")
    add("--name", default=f"{datetime.datetime.now():%Y-%m-%d %H:%M}", help="of this run (default: the time)")
    add("--peak", type=peak, action="append", metavar="NAME=RATE", help=f"one of {', '.join(Resource)}; may repeat")
    add("--page", type=Path, action="append", default=[], help="a Markdown file whose tables to rewrite; may repeat")
    add("--chart", type=Path, help="the SVG file to draw")
    options = parser.parse_intermixed_args()
    options.results = options.results or options.work / "results.json"
    return options


def main() -> None:
    options = parse()
    work = options.work.resolve()
    llama = options.llama.resolve() if options.llama else work / "peers" / "llama" / "bin"
    setup = Setup(options.build.resolve(), work / "inputs", llama, options.device, options.threads, options.repeats)
    if options.step == "list":
        print(*(case.key for case in select(options)), sep="\n")
    elif options.step == "peers":
        peers.build(setup, work / "peers")
    elif options.step == "prepare":
        prepare(setup, options)
    elif options.step == "run":
        run(setup, options)
    else:
        write_report(options)


if __name__ == "__main__":
    try:
        main()
    except (Absent, Failure, subprocess.CalledProcessError) as problem:
        raise SystemExit(str(problem)) from problem
