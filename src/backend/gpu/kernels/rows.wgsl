// Work on whole rows: a norm or a softmax, or narrowing for a product after an optional norm and gather. A team of
// threads takes a row, each thread eight columns at a time.
//
// Under NARROW the result is f16, in the order of narrowed.wgsl, with one scale for the row that keeps it
// inside f16's range. Each batch starts a new tile of rows.
// Under GATHER the input has `limit` rows.

@group(0) @binding(1) var<storage> biases: array<vec4f>;
@group(0) @binding(4) var<storage, read_write> narrowed: array<vec4u>;
@group(0) @binding(5) var<storage, read_write> row_scales: array<f32>;
@group(0) @binding(5) var<storage> residual: array<vec4f>;

const SWEEP_OCTETS = select(1, LANE_OCTETS * SHARES, NARROW);
const OCTETS = (COLUMNS + 8 * SWEEP_OCTETS - 1) / (8 * SWEEP_OCTETS) * SWEEP_OCTETS;
const TURNS = (OCTETS + TEAM - 1) / TEAM;
const LOWEST = -0x1.fffffep127f;

fn own_quad(index: u32, thread: u32) -> u32 {
    return (index / 2 * TEAM + thread % TEAM) * 2 + index % 2;
}

// A row that fits its team's registers is read once.
const HOLDS = TURNS <= 4;
var<private> held: array<vec4f, select(1, 2 * TURNS, HOLDS)>;

fn own_values(row: u32, i: u32, thread: u32) -> vec4f {
    if HOLDS {
        return held[i];
    }
    return load_input(row, own_quad(i, thread));
}

fn sum_of(values: vec4f) -> f32 {
    return dot(values, vec4f(1));
}

fn bias_at(quad: u32) -> vec4f {
    if BIAS {
        return without_padding(biases[min(quad, INPUT_QUADS - 1)], quad);
    }
    return vec4f();
}

// What is taken off every value first.
fn centre_of(row: u32, thread: u32) -> f32 {
    var sum = 0.0;
    var top = vec4f(LOWEST);
    @unroll(HOLDS) for (var i = 0u; i < 2 * TURNS; i++) {
        let values = own_values(row, i, thread);
        sum += sum_of(values);
        top = max(top, select(top, values, is_column(own_quad(i, thread))));
    }
    if SOFTMAX {
        return team_max(max(max(top.x, top.y), max(top.z, top.w)), thread, TEAM);
    }
    return team_sum(sum, thread, TEAM) / f32(COLUMNS);
}

fn centred(row: u32, i: u32, centre: f32, thread: u32) -> vec4f {
    let values = own_values(row, i, thread) - centre;
    return without_padding(select(values, exp(values), SOFTMAX), own_quad(i, thread));
}

struct Measures {
    centre: f32,
    scale: f32,
    bound: f32, // on the results' magnitudes
}

fn measure(row: u32, thread: u32) -> Measures {
    @unroll for (var i = 0u; HOLDS && i < 2 * TURNS; i++) {
        held[i] = load_input(row, own_quad(i, thread));
    }
    var measures = Measures(0, 1, 0);
    if CENTRED {
        measures.centre = centre_of(row, thread);
    }
    var sum = 0.0;
    var largest = vec2f();
    @unroll(HOLDS) for (var i = 0u; i < 2 * TURNS; i++) {
        let quad = own_quad(i, thread);
        let values = centred(row, i, measures.centre, thread);
        sum += select(dot(values, values), sum_of(values), SOFTMAX);
        largest = max(largest, vec2f(largest_magnitude(with_gain(values, quad)), largest_magnitude(bias_at(quad))));
    }
    if NORM {
        sum = team_sum(sum, thread, TEAM);
        measures.scale = select(norm_scale(sum), select(1 / sum, 0, sum == 0), SOFTMAX);
    }
    if NARROW {
        measures.bound = team_max(largest.x * measures.scale + largest.y, thread, TEAM);
    }
    return measures;
}

fn result_quad(row: u32, i: u32, measures: Measures, thread: u32) -> vec4f {
    let quad = own_quad(i, thread);
    return with_gain(centred(row, i, measures.centre, thread) * measures.scale, quad) + bias_at(quad);
}

fn store_narrowed(place: u32, source: u32, measures: Measures, thread: u32) {
    let scales = narrowing_scales(measures.bound);
    let first_row = batch * ((launch.most_rows + TILE - 1) / TILE * TILE);
    let is_zero = GATHER && source >= launch.limit;
    let row = select(source, 0, is_zero);
    @unroll(HOLDS) for (var turn = 0u; turn < TURNS; turn++) {
        let octet = turn * TEAM + thread % TEAM;
        let packed = vec4u(narrow_quad(result_quad(row, 2 * turn, measures, thread) * scales.x),
                           narrow_quad(result_quad(row, 2 * turn + 1, measures, thread) * scales.x));
        if octet < OCTETS {
            narrowed[narrowed_place(first_row + place, octet, OCTETS)] = select(packed, vec4u(), is_zero);
        }
    }
    if thread % TEAM == 0 {
        row_scales[batch_row(place)] = scales.y;
    }
}

fn run(group: vec3u, thread: u32) {
    let rows = start_batch(group);
    if group.x * (THREADS / TEAM) >= rows {
        return;
    }
    // Teams past the last row measure it too, as every thread must take part in a reduction.
    let place = group.x * (THREADS / TEAM) + thread / TEAM;
    var source = input_row(min(place, rows - 1));
    if GATHER {
        source = indices[source];
    }
    let measures = measure(select(source, 0, GATHER && source >= launch.limit), thread);
    if place >= rows {
        return;
    }
    if NARROW {
        store_narrowed(place, source, measures, thread);
    } else {
        @unroll(HOLDS) for (var i = 0u; i < 2 * TURNS; i++) {
            if own_quad(i, thread) < INPUT_QUADS {
                let index = source * INPUT_QUADS + own_quad(i, thread);
                var result = activate(result_quad(source, i, measures, thread));
                if RESIDUAL {
                    result += residual[index];
                }
                output[index] = result;
            }
        }
    }
}
