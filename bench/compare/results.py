"""The file of results, which holds the latest figure of each contender in each case, and the run that it came from."""

import dataclasses
import json
from pathlib import Path
from typing import Self, TypedDict


class Figure(TypedDict):
    seconds: float  # for one item
    run: str


@dataclasses.dataclass
class Results:
    runs: dict[str, str] = dataclasses.field(default_factory=dict)  # their hardware
    peaks: dict[str, float] = dataclasses.field(default_factory=dict)  # each resource's bytes or operations a second
    figures: dict[str, dict[str, Figure]] = dataclasses.field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(**json.loads(path.read_text())) if path.exists() else cls()

    def save(self, path: Path) -> None:
        """With a line for each case, so that changes read well."""
        sections = (
            f'"{name}": {{\n'
            + ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in rows.items())
            + "\n}"
            for name, rows in dataclasses.asdict(self).items()
        )
        partial = path.with_name(f"{path.name}.part")
        partial.write_text("{" + ",\n".join(sections) + "}\n")
        partial.replace(path)

    def record(self, case: str, contender: str, seconds: float, run: str) -> None:
        self.figures.setdefault(case, {})[contender] = {"seconds": float(f"{seconds:.7g}"), "run": run}
