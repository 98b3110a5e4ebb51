// Copies rows bit for bit: the chosen ones under GATHER, else all. A thread takes a quad.

const THREADS = 128u;

@group(0) @binding(2) var<storage> source: array<vec4u>;
@group(0) @binding(4) var<storage, read_write> destination: array<vec4u>;

fn run(group: vec3u, thread: u32) {
    let quad = group.x * THREADS + thread;
    var row = group.y;
    if GATHER {
        if row >= row_count() {
            return;
        }
        row = indices[row];
    }
    if quad < launch.pitch {
        destination[group.y * launch.pitch + quad] = source[row * launch.pitch + quad];
    }
}
