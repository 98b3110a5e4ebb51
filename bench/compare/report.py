"""Markdown tables of the results."""

import math
import re
from collections.abc import Sequence

from .cases import PUMICE, Case
from .results import Figure, Results

BASELINE = "Bare benchmark"
SECONDS_IN = {"s": 1, "ms": 1e-3, "µs": 1e-6}
ITEMS_IN = {"tokens/s": 1, "frames/s": 1, "million records/s": 1e6, "MB/s": 1e6}


def in_unit(seconds: float, unit: str) -> str:
    """To three digits, or to a whole number."""
    value = seconds / SECONDS_IN[unit] if unit in SECONDS_IN else 1 / seconds / ITEMS_IN[unit]
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"


def floor_seconds(case: Case, results: Results) -> float:
    """Zero if none of the peaks that bear on the case is known."""
    return max((amount / results.peaks.get(name, math.inf) for name, amount in case.task.work().items()), default=0)


def cells_of(case: Case, results: Results, others: Sequence[str]) -> dict[str, str]:
    figures = results.figures[case.key]
    ours = figures[PUMICE]

    def shown(figure: Figure) -> str:
        return in_unit(figure["seconds"], case.unit) + " †" * (figure["run"] != ours["run"])

    cells = {PUMICE: shown(ours)} | {name: shown(figures[name]) if name in figures else "" for name in others}
    best = min((figures[name]["seconds"] for name in others if name in figures), default=0)
    floor = floor_seconds(case, results)
    return cells | {
        "Speed against it" if len(others) == 1 else "Against the fastest": f"{best / ours['seconds']:.2f}x"
        * (best > 0),
        "Bound": in_unit(floor, case.unit) if floor else "",
        "Reached": f"{floor / ours['seconds']:.0%}" * (floor > 0),
    }


def table_of(cases: Sequence[Case], results: Results) -> str:
    others = [*dict.fromkeys(name for case in cases for name in results.figures[case.key] if name != PUMICE)]
    units = {case.unit for case in cases}
    corner = "Case" if len(units) > 1 else f"Case, in {cases[0].unit}"
    rows = [
        {corner: case.name + f", {case.unit}" * (len(units) > 1)} | cells_of(case, results, others) for case in cases
    ]
    columns = [column for column in rows[0] if any(row[column] for row in rows)]
    lines = [columns, ["---"] + ["--:"] * (len(columns) - 1), *([row[column] for column in columns] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def tables_of(cases: Sequence[Case], results: Results) -> dict[str, str]:
    """Those in which Pumice has a figure."""
    measured = [case for case in cases if PUMICE in results.figures.get(case.key, {})]
    names = dict.fromkeys(case.table for case in measured)
    return {name: table_of([case for case in measured if case.table == name], results) for name in names}


def with_tables(page: str, tables: dict[str, str]) -> str:
    """Replaces the table that follows each `<!-- table: NAME -->`."""
    for name, table in tables.items():
        marker = f"<!-- table: {name} -->\n"
        page = re.sub(rf"{marker}(\|.*\n)*", (marker + table).replace("\\", r"\\"), page)
    return page
