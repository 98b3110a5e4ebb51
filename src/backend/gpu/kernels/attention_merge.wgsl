// Joins the `first` parts that attention_matrix.wgsl dealt the keys into. A thread takes a quad.

const THREADS = 128u;

@group(0) @binding(5) var<storage> log_totals: array<f32>;

fn run(group: vec3u, thread: u32) {
    let index = group.x * THREADS + thread;
    let quads = launch.most_rows * launch.pitch;
    if index >= quads {
        return;
    }
    const HEAD_QUADS = COLUMNS / 4;
    var top = log_totals[index / HEAD_QUADS];
    var total = 1.0;
    var sum = input[index];
    for (var part = 1u; part < launch.first; part++) {
        let log_total = log_totals[(part * quads + index) / HEAD_QUADS];
        let weights = exp2(vec2f(top, log_total) - max(top, log_total));
        top = max(top, log_total);
        total = weights.x * total + weights.y;
        sum = weights.x * sum + weights.y * input[part * quads + index];
    }
    output[index] = sum / total;
}
