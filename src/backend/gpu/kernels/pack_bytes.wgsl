// Turns rows of `count` values into bytes. A thread takes a quad of the result, which is four quads of the input.

const THREADS = 128u;

@group(0) @binding(4) var<storage, read_write> words: array<vec4u>;

fn run(group: vec3u, thread: u32) {
    let index = group.x * THREADS + thread;
    let row = index / launch.pitch;
    if row >= row_count() {
        return;
    }
    let quads = (launch.count + 3) / 4;
    var packed: vec4u;
    @unroll for (var i = 0u; i < 4; i++) {
        let quad = index % launch.pitch * 4 + i;
        let is_inside = vec4u(quad * 4) + vec4u(0, 1, 2, 3) < vec4u(launch.count);
        packed[i] = pack4x8unorm(select(vec4f(), input[row * quads + min(quad, quads - 1)], is_inside));
    }
    words[index] = packed;
}
