"""The Python end of driver.c."""

import contextlib
import json
import subprocess

from llm.command import BUILD


@contextlib.contextmanager
def driver_for(model):
    """Gives a function that makes one call."""
    program = [BUILD / "tests" / "test_serve_driver", model]
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def call(name, **arguments):
            process.stdin.write(json.dumps({"call": name, **arguments}))
            process.stdin.flush()
            return json.loads(process.stdout.readline())

        yield call
    assert process.returncode == 0
