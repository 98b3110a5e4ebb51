"""Help, the man page and the shells' completions, which all come from the commands' tables."""

import os
import re
import shlex
import shutil
import subprocess

import pytest
from llm.command import BUILD, output_of, refusal_of

COMMANDS = re.findall(r"^  (\w+(?: \w+)?)  ", output_of("--help").split("Examples:")[0], re.MULTILINE)

# Each prints what the shell would offer at the end of the line $LINE.
SHELLS = {
    "bash": """source <(pumice completions bash); read -ra COMP_WORDS <<<"$LINE"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
               _pumice pumice "${COMP_WORDS[-1]}"; printf '%s\\n' "${COMPREPLY[@]}" """,
    "zsh": """compdef() { :; }; _describe() { print -l -- ${${(P)2}%%:*}; }; _files() { :; }
              source <(pumice completions zsh); words=(${=LINE}); CURRENT=$#words; _pumice""",
    "fish": "pumice completions fish | source; complete --do-complete $LINE | cut -f1",
}


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


@pytest.mark.parametrize("command", COMMANDS)
def test_examples_use_real_options(command):
    examples = re.findall(
        r"^  pumice (.*)", output_of(*command.split(), "--help").split("\nExamples:")[1], re.MULTILINE
    )
    assert examples
    for example in examples:
        words = shlex.split(re.sub(r" [<>|] .*", "", example))
        # The parser checks every option before it comes to this one.
        assert "no option --absent" in refusal_of(*words, "--absent", status=2)


def test_the_man_page_has_all_of_the_help():
    need("groff")
    typeset = ["groff", "-man", "-Tascii", "-P-cbou", "-ww", "-rLL=400n"]
    page = subprocess.run(typeset, input=output_of("manual"), capture_output=True, text=True, check=True)
    assert page.stderr == ""
    words = " ".join(page.stdout.split())
    assert len(COMMANDS) > 10
    for command in COMMANDS:
        for line in output_of(*command.split(), "--help").removeprefix("Usage:").replace("Options:", "").splitlines():
            assert " ".join(line.split()) in words


@pytest.mark.parametrize("shell", SHELLS)
def test_completions(shell, tmp_path):
    need(shell)

    def offered(line):
        environment = os.environ | {
            "LINE": line,
            "PATH": f"{BUILD.resolve()}:{os.environ['PATH']}",
            "HOME": str(tmp_path),
        }
        return subprocess.check_output([shell, "-c", SHELLS[shell]], env=environment, cwd=tmp_path, text=True).split()

    assert offered("pumice be") == ["bench"]
    assert offered("pumice bench ma") == ["matmul"]
    assert offered("pumice run model.gguf --dev") == ["--device"]
    assert offered("pumice track --direction b") == ["backwards", "both"]
    assert offered("pumice run --system x") == []
