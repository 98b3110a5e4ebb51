"""The rules that hold the tree together: the order of the layers, the public interface, and the manual's links."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PUBLIC_HEADERS = sorted((ROOT / "include/pumice").glob("*.h"))

# A folder of src/ may include itself and the rows before its own.
LAYERS = [
    ["base"],
    ["wgsl"],
    ["gpu"],
    ["tensor"],
    ["backend"],
    ["check"],
    ["ops"],
    ["checkpoint"],
    ["text"],
    ["llm", "sam2", "circuit"],
]
RANKS = {folder: rank for rank, row in enumerate(LAYERS) for folder in row}
PORTABLE_HEADER = re.compile(
    r"(assert|ctype|errno|fenv|float|inttypes|limits|math|setjmp|std\w+|string|time|immintrin|arm_neon"
    r"|jansson|pcre2|utf8proc|xxhash)\.h"
)


def includes(*folders):
    for folder in folders:
        for file in sorted((ROOT / folder).rglob("*.[ch]")):
            for bracket, header in re.findall(r'^\s*#\s*include\s*([<"])([^>"]+)', file.read_text(), re.MULTILINE):
                yield file.relative_to(ROOT), header, bracket == "<"


def is_allowed_in_layer(layer, header, is_outside):
    folder = header.split("/")[0]
    if not is_outside:
        return "/" not in header or folder == layer or RANKS.get(folder, len(LAYERS)) < RANKS[layer]
    if folder == "vulkan" or header == "pumice/vulkan.h":
        return layer == "gpu"
    return folder == "pumice" or layer == "base" or PORTABLE_HEADER.fullmatch(header)


def test_layers_include_only_what_is_below_them():
    found = list(includes("src"))
    assert found
    assert [entry for entry in found if not is_allowed_in_layer(entry[0].parts[1], *entry[1:])] == []


def is_private(header):
    return header.split("/")[0] in ["..", "src"] or (ROOT / "src" / header).exists()


def test_users_include_only_the_public_headers():
    found = list(includes("include", "hub", "cli", "examples", "bench", "python"))
    assert found
    assert [(file, header) for file, header, _ in found if is_private(header)] == []


@pytest.mark.parametrize("compiler", [["cc", "-xc", "-std=c11"], ["c++", "-xc++", "-std=c++11"]], ids=["C", "C++"])
@pytest.mark.parametrize("header", PUBLIC_HEADERS, ids=lambda header: header.name)
def test_public_header_compiles_alone(header, compiler):
    flags = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only", f"-I{ROOT}/include", "-"]
    subprocess.run(compiler + flags, input=f"#include <pumice/{header.name}>\n" * 2, text=True, check=True)


def test_links_lead_to_files_and_headings():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", prose):
            target = page.parent / (file or page.name)
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, file, anchor)
