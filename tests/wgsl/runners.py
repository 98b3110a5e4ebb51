"""Runs WGSL through Pumice and through wgpu. Every buffer starts as the same seeded words."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

KERNELS = Path(__file__).parent / "kernels"
PRELUDE = (KERNELS / "prelude.wgsl").read_text()
WORDS = 16384
EXACT, NEAR = (0, 1), (0, 2)
FEATURE_BITS = {"f16": 1, "subgroups": 2, "matrix": 8, "i64": 64, "f64": 128, "atomic_i64": 256, "atomic_f32": 512}
WGPU_FEATURES = """shader-f16 shader-f64 shader-int64 shader-int64-atomic-all-ops shader-float32-atomic subgroup
    subgroup-barrier"""
NO_DEVICE = 7


def seeded_words():
    """A third of the first 4096 words are values at the edges; the rest are halves, and so floats, of modest size."""
    random = np.random.default_rng(1)
    words = random.integers(0, 2**32, WORDS, dtype=np.uint32)
    edges = np.array([0, 1, 2, 7, 31, 32, 33, 255, 2**31 - 1, 2**31, 2**32 - 2, 2**32 - 1], dtype=np.uint32)
    noise = np.where(random.random(WORDS) < 1 / 3, random.choice(edges, WORDS), words)
    modest = words & 0x83FF83FF | 0x3C003C00
    return np.concatenate([modest[: WORDS - 4096], noise[:4096]]).astype(np.uint32)


DATA = seeded_words()


class Refused(Exception):
    """The compiler gave an error."""


def program(name):
    return Path(os.environ.get("PUMICE_BUILD", "build")).resolve() / "tests" / f"test_{name}"


def with_entry(source, function):
    """Joins the prelude, a source, and an entry point `main` that calls one of its functions."""
    directives = "".join(re.findall(r"^enable .*\n", source, re.MULTILINE))
    entry = (
        "@compute @workgroup_size(INVOCATIONS)\n"
        f"fn main(@builtin(local_invocation_index) index: u32) {{ begin(index); {function}(); }}\n"
    )
    return directives + PRELUDE + re.sub(r"^enable .*\n", "", source, flags=re.MULTILINE) + entry


def validate(module):
    if not shutil.which("spirv-val"):
        pytest.skip("spirv-val is not installed")
    command = ["spirv-val", "--target-env", "vulkan1.2", "--uniform-buffer-standard-layout", module]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


class Pumice:
    def __init__(self, folder):
        self.folder = folder
        DATA.tofile(folder / "data")
        # Lavapipe's own compiler leaks, and a cache of these kernels would only fill the user's disk.
        environment = os.environ | {"LSAN_OPTIONS": "detect_leaks=0", "XDG_CACHE_HOME": str(folder)}
        self.process = subprocess.Popen(
            [program("wgsl_run"), "data"], cwd=folder, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        status, message = self.answer()
        if status == NO_DEVICE:
            pytest.skip(message)
        assert status == 0, message
        features, *shapes = message.split()
        self.features = int(features)
        self.shapes = [shape.split(",") for shape in shapes]

    def answer(self):
        text = b""
        while not text.endswith(b"\0"):
            more = self.process.stdout.read1()
            assert more, "the runner ended"
            text += more
        status, message = text[:-1].decode().split(" ", 1)
        return int(status), message

    def need(self, *features):
        for feature in features:
            if not self.features & FEATURE_BITS[feature]:
                pytest.skip(f"the device lacks {feature}")

    def run(self, source, entry="main", groups=1, mode="checked", constants=None):
        """Returns the words of each buffer that the kernel uses, by group and binding."""
        for old in self.folder.glob("*.bin"):
            old.unlink()
        (self.folder / "kernel.wgsl").write_text(source)
        values = "".join(f" {name}={value}" for name, value in (constants or {}).items())
        self.process.stdin.write(f"kernel.wgsl {entry} {groups} {mode}{values}\n".encode())
        self.process.stdin.flush()
        status, message = self.answer()
        if status:
            raise Refused(message)
        validate(self.folder / "kernel.spv")
        return {
            tuple(map(int, path.stem.split("_"))): np.fromfile(path, np.uint32) for path in self.folder.glob("*.bin")
        }

    def close(self):
        self.process.stdin.close()
        assert self.process.wait() == 0


class Wgpu:
    def __init__(self):
        self.wgpu = pytest.importorskip("wgpu")
        name = os.environ.get("PUMICE_TEST_DEVICE", "llvmpipe").lower()
        adapters = [
            adapter
            for adapter in self.wgpu.gpu.enumerate_adapters_sync()
            if adapter.info["backend_type"] == "Vulkan" and name in adapter.info["device"].lower()
        ]
        if not adapters:
            pytest.skip(f"wgpu finds no Vulkan device named {name}")
        self.device = adapters[0].request_device_sync(
            required_features=set(adapters[0].features) & set(WGPU_FEATURES.split())
        )

    def compile(self, source):
        try:
            return self.device.create_shader_module(code=source)
        except self.wgpu.GPUError as error:
            raise Refused(str(error)) from None

    def bind(self, source):
        """A buffer for each binding that the source declares, and each group's layout and bindings."""
        kinds = {"uniform": "uniform", "storage": "read-only-storage", "storage, read_write": "storage"}
        found = re.findall(r"@group\((\d+)\) @binding\((\d+)\) var<(.*?)>", source)
        slots = {(int(group), int(binding)): kinds[space.removesuffix(", read")] for group, binding, space in found}
        buffers = {
            slot: self.device.create_buffer_with_data(data=DATA, usage="STORAGE|UNIFORM|COPY_SRC") for slot in slots
        }
        layouts, groups = [], []
        for group in range(max(slots)[0] + 1):
            own = [slot for slot in slots if slot[0] == group]
            entries = [{"binding": slot[1], "visibility": "COMPUTE", "buffer": {"type": slots[slot]}} for slot in own]
            layouts.append(self.device.create_bind_group_layout(entries=entries))
            entries = [{"binding": slot[1], "resource": {"buffer": buffers[slot]}} for slot in own]
            groups.append(self.device.create_bind_group(layout=layouts[-1], entries=entries))
        return buffers, layouts, groups

    def run(self, source, entry="main", groups=1, constants=None):
        buffers, layouts, bind_groups = self.bind(source)
        pipeline = self.device.create_compute_pipeline(
            layout=self.device.create_pipeline_layout(bind_group_layouts=layouts),
            compute={"module": self.compile(source), "entry_point": entry, "constants": constants or {}},
        )
        encoder = self.device.create_command_encoder()
        commands = encoder.begin_compute_pass()
        commands.set_pipeline(pipeline)
        for index, group in enumerate(bind_groups):
            commands.set_bind_group(index, group)
        commands.dispatch_workgroups(groups)
        commands.end()
        self.device.queue.submit([encoder.finish()])
        return {slot: np.frombuffer(self.device.queue.read_buffer(buffers[slot]), np.uint32) for slot in buffers}


def assert_same(ours, theirs):
    """Words must be equal, except that the floats in NEAR may differ by rounding."""
    assert any((words != DATA).any() for words in ours.values()), "the kernel wrote nothing"
    for slot, expected in theirs.items():
        found = ours.get(slot, DATA)
        differing = np.flatnonzero(found != expected)
        if slot == NEAR:
            a, b = found.view(np.float32)[differing], expected.view(np.float32)[differing]
            differing = differing[~np.isclose(a, b, rtol=1e-5, atol=1e-5)]
            found, expected = found.view(np.float32), expected.view(np.float32)
        first = differing[:4]
        assert not differing.size, (
            f"{slot}: {differing.size} words differ; {first}: {found[first]} != {expected[first]}"
        )
