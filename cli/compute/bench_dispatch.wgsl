// About the least that a dispatch can do and still leave a trace: each invocation counts its runs.
override SIZE: u32 = 256;

@group(0) @binding(0) var<storage, read_write> counts: array<u32>;

@compute @workgroup_size(SIZE)
fn main(@builtin(global_invocation_id) id: vec3u) {
    counts[id.x] += 1;
}
