"""Times the masks of some grammars along a text that each allows, in processor time on one thread.

It runs the tests' driver from the build in $PUMICE_BUILD. The argument is a model, or a GGUF file with a vocabulary."""

import importlib
import json
import sys
from pathlib import Path

PROSE = "The quick brown fox, who said nothing, jumped over 12 lazy dogs near the river. "


def main() -> None:
    sys.path[0] = str(Path(__file__).parents[1] / "tests")
    driving, schemas = (importlib.import_module(f"serve.{name}") for name in ("driving", "schemas"))
    cases = {
        "any object": ({"type": "object"}, {f"key{i}": {"text": PROSE * 2, "n": [i, 2.5]} for i in range(10)}),
        "pydantic model": (schemas.Person.model_json_schema(), schemas.PERSON),
        "maxLength 400": ({"items": {"maxLength": 400}}, [PROSE * 4] * 5),
        "maxLength 15": ({"items": {"maxLength": 15}}, ["hello world"] * 50),
        "pattern": ({"items": {"pattern": "^[A-Za-z0-9 ,.]{1,200}$"}}, [PROSE * 2] * 3),
    }
    with driving.driver_for(sys.argv[1]) as driver:
        for name, (schema, value) in cases.items():
            ids = driver("encode", text=json.dumps(value, indent=2, ensure_ascii=False))["ids"]
            compiled = driver("follow", text=json.dumps(schema), ids=[])
            followed = driver("follow", text=json.dumps(schema), ids=ids)
            if followed["taken"] != len(ids):
                raise SystemExit(f"{name}: the grammar refuses the text")
            each = (followed["seconds"] - compiled["seconds"]) / len(ids)
            print(f"{name:15} {compiled['seconds'] * 1e3:5.2f} ms to compile, {each * 1e6:6.0f} µs a token")


if __name__ == "__main__":
    main()
