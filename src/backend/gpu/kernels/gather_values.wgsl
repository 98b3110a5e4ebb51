// Copies the chosen rows, of the `limit` that there are. A thread takes a quad.

const THREADS = 128u;

fn run(group: vec3u, thread: u32) {
    let index = group.x * THREADS + thread;
    if index / launch.pitch >= row_count() {
        return;
    }
    let row = indices[index / launch.pitch];
    var quad = vec4f();
    if row < launch.limit {
        quad = input[row * launch.pitch + index % launch.pitch];
    }
    output[index] = quad;
}
