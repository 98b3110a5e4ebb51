"""What shows only in whole processes: the kernel commands, the examples, and the ways in which a program ends."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

BUILD = Path(os.environ["PUMICE_BUILD"])
EXAMPLES = Path(__file__).parents[2] / "examples"
DEVICE = os.environ.get("PUMICE_TEST_DEVICE", "llvmpipe")

SCALE = """
override FACTOR: f32 = 2;
override NEGATE: bool = false;
struct Options { offset: f32 }
var<immediate> options: Options;
@group(0) @binding(0) var<storage, read> inputs: array<f32>;
@group(1) @binding(2) var<storage, read_write> outputs: array<f32>;
@compute @workgroup_size(4)
fn scale(@builtin(global_invocation_id) id: vec3u) {
    let i = id.y * 4 + id.x;
    outputs[i] = inputs[i] * select(FACTOR, -FACTOR, NEGATE) + options.offset;
}
"""
INPUTS = np.arange(12, dtype=np.float32).reshape(3, 4)
BUFFERS = "--groups 1,3 --immediates offset.npy --bind 0:0=in.npy --zeros 1:2=f32:3,4 --save 1:2=out.npy"


def run(*command, status=0, **environment):
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stderr
    return done


def pumice(line, status=0, **environment):
    return run(BUILD / "pumice", *line.split(), status=status, **environment)


@pytest.fixture(autouse=True)
def device(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PUMICE_DEVICE", DEVICE)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Path("scale.wgsl").write_text(SCALE)
    np.save("in.npy", INPUTS)
    np.save("offset.npy", np.float32([0.5]))
    listed = json.loads(pumice("devices --json").stdout)
    chosen = [entry for entry in listed["devices"] if entry["chosen"]]
    return chosen[0] if chosen else pytest.skip(listed["problem"])


def test_kernel_keeps_type_and_shape():
    pumice(f"kernel scale.wgsl {BUFFERS} --set FACTOR=3 --set NEGATE=true")
    saved = np.load("out.npy")
    assert saved.dtype == np.float32
    np.testing.assert_array_equal(saved, INPUTS * -3 + 0.5)


def test_kernel_as_windows_editors_save_it():
    Path("scale.wgsl").write_text(SCALE, encoding="utf-8-sig", newline="\r\n")
    pumice(f"kernel scale.wgsl {BUFFERS}")
    np.testing.assert_array_equal(np.load("out.npy"), INPUTS * 2 + 0.5)


def test_written_spirv_runs_again():
    described = pumice("kernel scale.wgsl --set FACTOR=5 --spirv scale.spv --describe").stdout
    assert "workgroup: 4x1x1" in described
    assert "1:2: storage, written" in described
    assert "unchecked" in pumice(f"kernel scale.spv {BUFFERS}", status=2).stderr
    pumice(f"kernel scale.spv --unchecked {BUFFERS}")
    np.testing.assert_array_equal(np.load("out.npy"), INPUTS * 5 + 0.5)


@pytest.mark.skipif(not shutil.which("glslc"), reason="glslc is not installed")
@pytest.mark.parametrize("target", ["vulkan1.0", "vulkan1.2"])
def test_spirv_from_another_compiler(target):
    Path("scale.comp").write_text("""#version 450
        layout(local_size_x = 4) in;
        layout(push_constant) uniform Options { float offset; };
        layout(set = 0, binding = 0) readonly buffer Inputs { float inputs[]; };
        layout(set = 1, binding = 2) buffer Outputs { float outputs[]; };
        void main() { uint i = gl_WorkGroupID.y * 4 + gl_LocalInvocationID.x; outputs[i] = inputs[i] + offset; }""")
    run("glslc", f"--target-env={target}", "scale.comp", "-o", "scale.spv")
    assert "0:0: storage, read, at least 4" in pumice(f"kernel scale.spv --unchecked --describe {BUFFERS}").stdout
    np.testing.assert_array_equal(np.load("out.npy"), INPUTS + 0.5)


def test_compile_errors_give_file_line_and_column():
    Path("bad.wgsl").write_text("@compute @workgroup_size(1)\nfn main() { _ = typo; }\n")
    assert pumice("kernel bad.wgsl --groups 1", status=1).stderr.startswith("bad.wgsl:2:17")


def test_refused_features_show_their_line_too():
    line = "@group(0) @binding(0) var picture: texture_2d<f32>;"
    Path("bad.wgsl").write_text(f"{line}\n@compute @workgroup_size(1) fn main() {{}}\n")
    first, *rest = pumice("kernel bad.wgsl --groups 1", status=1).stderr.splitlines()
    assert first.startswith("bad.wgsl:1:36") and rest == [line, " " * 35 + "^"]


def test_numpys_default_width_is_named():
    np.save("in.npy", INPUTS.astype(np.float64))
    assert "in.npy holds float64" in pumice(f"kernel scale.wgsl {BUFFERS}", status=1).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "needs --groups"),
        ("--groups 1,1,1,1", "one to three"),
        ("--groups 1 --bind in.npy", "G:B=IN.npy"),
        ("--groups 1 --zeros 0:0=f32", "type and a shape"),
        ("--groups 1 --zeros 0:0=f32:4,", "type and a shape"),
        ("--groups 1 --zeros 0:0=f32:4294967296,4294967296", "type and a shape"),
        ("--groups 1 --set FACTOR", "NAME=VALUE"),
        ("--groups 1 --save 0:0=out.npy", "needs --bind"),
        ("--groups 1 --immediates offset.npy --bind 0:0=in.npy", "@group(1) @binding(2)"),
        (f"{BUFFERS} --bind 0:0=in.npy", "bound twice"),
        (f"{BUFFERS} --save 0:0=out.npy", "written twice"),
        (f"{BUFFERS} --save 0:0=./out.npy", "written twice"),
        (f"{BUFFERS} --save 0:0=./in.npy", "is an input"),
        (f"{BUFFERS} --spirv offset.npy", "is an input"),
        ("--spirv scale.wgsl", "would be overwritten"),
    ],
)
def test_wrong_usage(options, message):
    assert message in pumice(f"kernel scale.wgsl {options}", status=2).stderr
    assert Path("scale.wgsl").read_text() == SCALE
    assert not Path("out.npy").exists()


def test_kernel_needs_vulkan_and_says_what_it_takes():
    said = pumice(f"kernel scale.wgsl {BUFFERS}", PUMICE_DEVICE="auto").stderr
    has_gpu = json.loads(pumice("devices --json --device gpu").stdout)["problem"] is None
    assert ("software driver" in said) != has_gpu
    assert "need a Vulkan device" in pumice(f"kernel scale.wgsl {BUFFERS} --device cpu", status=1).stderr
    without_driver = {"PUMICE_DEVICE": "auto", "VK_DRIVER_FILES": "absent.json", "VK_ICD_FILENAMES": "absent.json"}
    assert "driver" in pumice(f"kernel scale.wgsl {BUFFERS}", status=1, **without_driver).stderr


def test_a_portability_driver_is_found(device):
    """The loader hides a driver whose manifest has this mark, as MoltenVK's has, from programs that do not ask."""
    drivers = os.environ.get("VK_DRIVER_FILES") or pytest.skip("VK_DRIVER_FILES does not name the driver under test")
    manifest = json.loads(Path(drivers).read_text())
    manifest["file_format_version"] = "1.0.1"
    manifest["ICD"]["is_portability_driver"] = True
    Path("portable.json").write_text(json.dumps(manifest))
    assert device["name"] in pumice("devices", VK_DRIVER_FILES=str(Path("portable.json").resolve())).stdout


def test_without_a_loader_only_the_cpu_is_listed():
    Path("libvulkan.so.1").touch()
    listed = json.loads(pumice("devices --json --device auto", LD_LIBRARY_PATH=os.getcwd()).stdout)
    assert [(entry["kind"], entry["chosen"]) for entry in listed["devices"]] == [("cpu", True)]
    assert listed["problem"] == "no Vulkan loader is installed"


def test_check_has_a_profile():
    done = pumice("check --only rope --profile")
    assert done.returncode == 0 and "total ms" in done.stderr


def test_profile_trace_and_dump():
    done = pumice(f"kernel scale.wgsl {BUFFERS} --set FACTOR=1.5 --profile-by grid --trace t.json --dump-kernels dump")
    assert "scale.wgsl(FACTOR=1.5) 1x3x1" in done.stderr
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    assert [event["name"] for event in events] == ["(copy)", "(copy)", "scale.wgsl", "(copy)"]
    assert all(event["ph"] == "X" and event["dur"] >= 0 for event in events)
    assert [event["ts"] for event in events] == sorted(event["ts"] for event in events)
    (source,) = Path("dump").glob("*.wgsl")
    assert source.read_text().startswith(SCALE)
    assert source.with_suffix(".spv").read_bytes().startswith(b"\x03\x02\x23\x07")


def test_bench_dispatch():
    report = json.loads(pumice("bench dispatch -n 8 -r 1 --json").stdout)
    assert all(report[key] > 0 for key in ("round_trip_us", "dependent_us", "replayed_independent_us"))


def test_reduction_example():
    assert run(BUILD / "examples/reduce").stdout == "4500000\n"


def test_matrix_product_example(device):
    shapes = [s for s in device["matrix_shapes"] if (s["operand"], s["result"]) == ("f16", "f32")]
    tile = next((s["m"] for s in shapes if s["m"] == s["n"] == s["k"]), None) or pytest.skip("no matrix units")
    random = np.random.default_rng(0)
    a, b = (random.integers(-8, 8, shape).astype(np.float16) for shape in ((64, 48), (48, 96)))
    np.save("a.npy", a)
    np.save("b.npy", b)
    Path("matmul.wgsl").write_text((EXAMPLES / "matmul.wgsl").read_text().replace("TILE = 16u", f"TILE = {tile}u"))
    pumice(
        f"kernel matmul.wgsl --set N=96 --set K=48 --set SUBGROUP_SIZE={device['subgroup_size']} "
        f"--groups {48 // tile},{32 // tile} --bind 0:0=a.npy --bind 0:1=b.npy --zeros 0:2=f32:64,96 --save 0:2=c.npy"
    )
    np.testing.assert_array_equal(np.load("c.npy"), a.astype(np.float32) @ b.astype(np.float32))


def test_matrices_that_the_device_lacks_never_reach_it(device):
    shapes = {(s["m"], s["n"], s["k"], s["operand"], s["result"]) for s in device["matrix_shapes"]}
    m, n, k, operand, _ = next((s for s in sorted(shapes) if s[3] == "f16"), None) or pytest.skip("no matrix units")
    left, right = f"subgroup_matrix_left<{operand}, {k}, {m}>", f"subgroup_matrix_right<{operand}, {n}, {k}>"
    bodies = {
        "var m: subgroup_matrix_left<f16, 5, 3>;": "this matrix of 3 rows and 5 columns",
        f"var m: subgroup_matrix_result<i8, {n}, {m}>;": f"this matrix of {m} rows and {n} columns",
    }
    for body, words in bodies.items():
        main = f"@compute @workgroup_size(64) fn main() {{ var l: {left}; var r: {right};\n{body} }}"
        Path("odd.wgsl").write_text(f"enable f16, subgroup_matrix;\n{main}")
        said = pumice("kernel odd.wgsl --describe", status=1).stderr
        assert said.startswith("odd.wgsl:3:") and words in said


def end(ending, **environment):
    program = BUILD / "tests/test_gpu_endings"
    if not program.exists():
        pytest.skip("this build has no shared library")
    # The validation layer hangs when it is called after its own static destructors, as from an early atexit handler.
    run(program, BUILD / "libpumice.so", ending, VK_INSTANCE_LAYERS="", **environment)


@pytest.mark.parametrize("runs", [3, pytest.param(200, marks=pytest.mark.long)])
@pytest.mark.parametrize("ending", ["close", "leave-open", "atexit-before", "atexit-after", "unload"])
def test_every_ending_is_clean(ending, runs):
    for _ in range(runs):
        end(ending)


def test_the_library_runs_nothing_at_exit():
    archive = BUILD / "libpumice.a"
    if not archive.exists() or "-fsanitize" in (BUILD / "compile_commands.json").read_text():
        pytest.skip("this build has no plain library")
    listing = run("objdump", "--section-headers", "--syms", archive).stdout
    assert "pumice_device_close" in listing
    assert not re.search(r"\.fini_array|\.dtors|atexit", listing)


def test_failure_of_the_default_device_is_remembered():
    end("failed-default", PUMICE_DEVICE="absent")
