"""Kernels that cover the language, and random programs, give the same results here and under wgpu."""

import re

import pytest
from random_programs import random_program
from runners import KERNELS, PRELUDE, assert_same, with_entry

SOURCES = {path.stem: path.read_text() for path in sorted(KERNELS.glob("*.wgsl"))}
CASES = [(topic, name) for topic, source in SOURCES.items() for name in re.findall(r"fn test_(\w+)", source)]


@pytest.mark.parametrize(("topic", "name"), CASES)
def test_kernel(pumice, wgpu, topic, name):
    pumice.need(*"".join(re.findall(r"// Needs: (.*)", SOURCES[topic])).split())
    source = with_entry(SOURCES[topic], f"test_{name}")
    assert_same(pumice.run(source), wgpu.run(source))


@pytest.mark.parametrize("seed", [*range(5), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(5, 200))])
def test_random_program(pumice, wgpu, seed):
    source = with_entry(random_program(seed), "test")
    assert_same(pumice.run(source), wgpu.run(source))


ENTRY_POINTS = """
struct Ids { @builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) local: vec3<u32> }

@compute @workgroup_size(2, 3, 2)
fn cube(ids: Ids, @builtin(global_invocation_id) global: vec3u, @builtin(num_workgroups) groups: vec3u,
        @builtin(local_invocation_index) index: u32) {
    recorded = (ids.group.x * 12 + index) * 16;
    put_words(vec4(ids.local, index)); put_words(vec4(global, 0)); put_words(vec4(groups, ids.group.x));
}

@compute @workgroup_size(5u,)
fn row(@builtin(global_invocation_id) global: vec3u) { exact[global.x] = global.x * 3; }

@group(1) @binding(0) var<storage> unused: array<u32>;
@vertex fn corner(@builtin(vertex_index) index: u32) -> @builtin(position) vec4f { return vec4f(f32(index)); }
@fragment fn shade(@location(0) colour: vec4f) -> @location(0) vec4f { return dpdx(colour); }
"""


@pytest.mark.parametrize("entry", ["cube", "row"])
def test_entry_points(pumice, wgpu, entry):
    assert_same(pumice.run(PRELUDE + ENTRY_POINTS, entry, 3), wgpu.run(PRELUDE + ENTRY_POINTS, entry, 3))


OVERRIDES = """
override width: u32 = 4;
override gain: f32;
@id(7) override shift = -1;
override doubled = width * 2;
override on = false;
var<workgroup> staged: array<u32, doubled>;
var<private> start = gain * 2;

@compute @workgroup_size(width)
fn main(@builtin(local_invocation_index) index: u32) {
    begin(index);
    staged[index + width] = index;
    workgroupBarrier();
    put(staged[doubled - 1 - index]); put_real(start + gain); put_int(shift); put_flag(on);
}
"""


@pytest.mark.parametrize("constants", [{"gain": 1.5}, {"gain": -2, "width": 7, "7": 9, "on": 1}])
def test_overrides(pumice, wgpu, constants):
    source = PRELUDE + OVERRIDES
    assert_same(pumice.run(source, constants=constants), wgpu.run(source, constants=constants))
