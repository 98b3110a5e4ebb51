"""Each way of installing Pumice gives a program that runs a model, in an empty folder outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from cli.test_command import TEMPLATE, TOKENIZER, write_model
from llm.command import BUILD, output_of

ROOT = Path(__file__).parents[2]
MOST_LIBRARY_BYTES = 3_000_000
HUB_PROGRAM = """
#include <pumice/hub.h>
#include <stdio.h>
int main(int, char **argv) {
    char *path = nullptr;
    return pumice_hub_resolve(argv[1], nullptr, &path, nullptr) || puts(path) < 0;
}
"""
PROJECT = """
cmake_minimum_required(VERSION 3.16)
project(User C CXX)
find_package(Pumice 0.1 REQUIRED)
foreach(library pumice static)
    add_executable(with_${library} generate.c)
    target_link_libraries(with_${library} pumice::${library})
endforeach()
foreach(library hub hub_static)
    add_executable(with_${library} hub.cpp)
    target_link_libraries(with_${library} pumice::${library})
endforeach()
"""
PYTHON_PROGRAM = """
import sys, pumice
assert pumice.__file__.startswith(sys.argv[2]), pumice.__file__
print(pumice.Model(sys.argv[1]).chat("ab", max_tokens=200), end="")
"""


def run(*command, **environment):
    done = subprocess.run(list(map(str, command)), env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PUMICE_DEVICE", "cpu")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"), TOKENIZER | {"tokenizer.chat_template": TEMPLATE})


@pytest.fixture(scope="module")
def answer(model):
    text = output_of("run", model, "ab", "--temp", 0, "-n", 200)
    assert len(text) == 200
    return text


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    return folder


@pytest.fixture(scope="module")
def prefix(packages, tmp_path_factory):
    """The tarball, which holds what `cmake --install --strip` gives, in a place that it was not built for."""
    folder = tmp_path_factory.mktemp("prefix")
    run("tar", "--extract", "--strip-components=1", "--directory", folder, "--file", *packages.glob("*.tar.gz"))
    return folder


@pytest.fixture(scope="module")
def libraries(prefix):
    return next(prefix.rglob("libpumice.so")).parent


@pytest.mark.parametrize("name", ["pumice", "pumice_hub"])
def test_libraries_export_exactly_the_public_calls(prefix, libraries, name):
    headers = [path for path in prefix.glob("include/pumice/*.h") if (path.name == "hub.h") == (name == "pumice_hub")]
    text = "".join(header.read_text() for header in headers)
    declared = set(re.findall(r"^PUMICE_API[^(;]*\b(pumice_\w+)\(", text, re.MULTILINE))
    for suffix, table in (".so", "--dynamic"), (".a", "--extern-only"):
        symbols = run("nm", table, "--defined-only", "--format=just-symbols", libraries / f"lib{name}{suffix}")
        assert set(symbols.split()) == declared
    assert re.search(rf"SONAME\s+lib{name}\.so\.\d+\n", run("objdump", "-p", libraries / f"lib{name}.so"))


def test_the_stripped_library_is_small(libraries):
    assert (libraries / "libpumice.so").stat().st_size < MOST_LIBRARY_BYTES


@pytest.mark.parametrize("static", [[], ["--static"]], ids=["shared", "static"])
def test_pkg_config(libraries, model, answer, static):
    flags = run("pkg-config", "--cflags", "--libs", *static, "pumice", PKG_CONFIG_PATH=f"{libraries}/pkgconfig").split()
    if static:
        flags[flags.index("-lpumice")] = "-l:libpumice.a"
    run("cc", shutil.copy(ROOT / "examples/generate.c", "."), *flags)
    assert run("./a.out", model, "ab", LD_LIBRARY_PATH="" if static else str(libraries)) == answer


def test_find_package(prefix, model, answer):
    shutil.copy(ROOT / "examples/generate.c", ".")
    Path("hub.cpp").write_text(HUB_PROGRAM)
    Path("CMakeLists.txt").write_text(PROJECT)
    run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "build")
    assert run("build/with_pumice", model, "ab") == run("build/with_static", model, "ab") == answer
    assert run("build/with_hub", model) == run("build/with_hub_static", model) == f"{model}\n"


def test_the_debian_package(packages, model, answer):
    package = next(packages.glob("*.deb"), None) or pytest.skip("only Debian and its like make a .deb")
    run("dpkg-deb", "--extract", package, ".")
    assert run("usr/bin/pumice", "run", model, "ab", "--temp", 0, "-n", 200) == answer
    assert "libjansson4" in run("dpkg-deb", "--field", package, "Depends")
    for file in "man/man1/pumice.1*", "bash-completion/*/pumice", "zsh/*/_pumice", "fish/*/pumice.fish":
        assert next(Path("usr/share").glob(file)).stat().st_size


def test_a_wheel(model, answer, tmp_path):
    quickly = ["--no-build-isolation", "--config-settings", "cmake.define.CMAKE_C_FLAGS_RELEASE=-O0"]
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-index", *quickly, ROOT)
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", "site", *tmp_path.glob("*.whl"))
    assert run(sys.executable, "-c", PYTHON_PROGRAM, model, tmp_path, PYTHONPATH=f"{tmp_path}/site") == answer
    assert {path.name.split("-")[0] for path in Path("site").iterdir()} == {"pumice"}
    assert Path("site/pumice/py.typed").exists()


@pytest.mark.long
def test_pip_from_a_git_url(model, answer, tmp_path):
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", f"git+file://{ROOT}")
    assert run("venv/bin/python", "-c", PYTHON_PROGRAM, model, tmp_path) == answer
