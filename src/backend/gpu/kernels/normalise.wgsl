// A norm or a softmax with an f32 result. A workgroup takes a row, and reads it once for each thing that it must know.

@group(0) @binding(5) var<storage> biases: array<vec4f>;

const LOWEST = -3.4e38;

fn sum_of(values: vec4f) -> f32 {
    return dot(values, vec4f(1));
}

// What is taken off every value first.
fn centre_of(row: u32, thread: u32) -> f32 {
    var sum = 0.0;
    var top = vec4f(LOWEST);
    for (var quad = thread; quad < INPUT_QUADS; quad += THREADS) {
        let values = load_input(row, quad);
        sum += sum_of(values);
        top = max(top, select(top, values, is_column(quad)));
    }
    if SOFTMAX {
        return team_max(max(max(top.x, top.y), max(top.z, top.w)), thread, THREADS);
    }
    return team_sum(sum, thread, THREADS) / f32(COLUMNS);
}

fn centred(row: u32, quad: u32, centre: f32) -> vec4f {
    let values = load_input(row, quad) - centre;
    return without_padding(select(values, exp(values), SOFTMAX), quad);
}

fn run(group: vec3u, thread: u32) {
    let row = group.x;
    if row >= row_count() {
        return;
    }
    var centre = 0.0;
    if CENTRED {
        centre = centre_of(row, thread);
    }
    var sum = 0.0;
    for (var quad = thread; quad < INPUT_QUADS; quad += THREADS) {
        let values = centred(row, quad, centre);
        sum += select(dot(values, values), sum_of(values), SOFTMAX);
    }
    sum = team_sum(sum, thread, THREADS);
    let scale = select(norm_scale(sum), select(1 / sum, 0, sum == 0), SOFTMAX);
    for (var quad = thread; quad < INPUT_QUADS; quad += THREADS) {
        var values = with_gain(centred(row, quad, centre) * scale, quad);
        if BIAS {
            values += biases[quad];
        }
        output[row * INPUT_QUADS + quad] = values;
    }
}
