// Adds each token's results from its experts, by their shares, to the residual. A thread takes a quad.

@group(0) @binding(5) var<storage> residual: array<vec4f>;

fn run(group: vec3u, thread: u32) {
    let index = group.x * THREADS + thread;
    let token = index / launch.pitch;
    if token >= row_count() {
        return;
    }
    var sum = residual[index];
    for (var rank = 0u; rank < CHOSEN; rank++) {
        let pair = token * CHOSEN + rank;
        let result = input[indices[place_at(pair)] * launch.pitch + index % launch.pitch];
        sum += bitcast<f32>(indices[share_at(pair)]) * result;
    }
    output[index] = sum;
}
