// The sums of matvec.wgsl on the matrix units, which spare the lanes a multiply-add for each weight. A subgroup is a
// slice. Each turn it takes AHEAD sweeps, and narrows their input into workgroup memory.
//
// Each share has a column of the right operand to itself, and zeros in the others. So a lane gets the sums of its own
// units, half by half, and can scale those in place of each weight.

const SCALES_SUMS = true;
const THREADS = SPLIT * SUBGROUP_SIZE;
const TURN_SWEEPS = SPLIT * AHEAD;
const TURNS = (SWEEPS + TURN_SWEEPS - 1) / TURN_SWEEPS;
const SLICE_OCTETS = AHEAD * SHARES * 4;
const LANE_QUADS = 2 * SLICE_OCTETS / SUBGROUP_SIZE;

// A unit of zeros follows each slice's input, after a gap that puts it in other banks.
const ZEROS = SLICE_OCTETS + 1;
var<workgroup> narrowed: array<array<array<vec2u, 2>, ZEROS + 4>, SPLIT>;

alias Weights = array<array<TileUnits, TILES>, AHEAD>;
alias LaneQuads = array<vec4f, LANE_QUADS>;
alias LineSums = array<f32, TILES * LINES>;

fn slice_quad(i: u32, thread: u32) -> u32 {
    return i * SUBGROUP_SIZE + thread % SUBGROUP_SIZE;
}

// With their gains. Adds the squares of the values without them.
fn load_inputs(squares: ptr<function, f32>, first_sweep: u32, thread: u32) -> LaneQuads {
    var values: LaneQuads;
    @unroll for (var i = 0u; i < LANE_QUADS; i++) {
        let quad = first_sweep * SHARES * 8 + slice_quad(i, thread);
        var raw = input[input_row(0) * INPUT_QUADS + min(quad, INPUT_QUADS - 1)];
        if TURNS * TURN_SWEEPS * SHARES * 32 != COLUMNS {
            raw = without_padding(raw, quad);
        }
        values[i] = with_gain(raw, quad);
        *squares += dot(raw, raw);
    }
    return values;
}

fn load_weights(first_tile: u32, first_sweep: u32, thread: u32) -> Weights {
    var weights: Weights;
    @unroll for (var i = 0u; i < AHEAD * TILES; i++) {
        weights[i / TILES][i % TILES] = load_tile(first_tile, i % TILES, first_sweep + i / TILES, thread);
    }
    return weights;
}

// Returns the factor that undoes the narrowing.
fn narrow_inputs(values: LaneQuads, thread: u32) -> f32 {
    var largest = 0.0;
    @unroll for (var i = 0u; i < LANE_QUADS; i++) {
        largest = max(largest, largest_magnitude(values[i]));
    }
    let scales = narrowing_scales(bitcast<f32>(subgroupMax(bitcast<u32>(largest))));
    subgroupBarrier();
    @unroll for (var i = 0u; i < LANE_QUADS; i++) {
        let quad = slice_quad(i, thread);
        narrowed[thread / SUBGROUP_SIZE][quad / 2][quad % 2] = narrow_quad(values[i] * scales.x);
    }
    subgroupBarrier();
    return scales.y;
}

// The input of the lane's unit if the lane holds its share's column, else zeros.
fn own_octets(sweep: u32, thread: u32) -> array<vec4u, 4> {
    let holds_column = first_line_of(thread) == column_in_tile(0, thread) % LINE_SPAN;
    let first = select(ZEROS, (sweep * SHARES + share_of(thread)) * 4, holds_column);
    var octets: array<vec4u, 4>;
    @unroll for (var i = 0u; i < 4; i++) {
        let quads = narrowed[thread / SUBGROUP_SIZE][first + i];
        octets[i] = vec4u(quads[0], quads[1]);
    }
    return octets;
}

fn input_tile(octets: array<vec4u, 4>, step: u32, thread: u32) -> Right {
    var tile = Right();
    @unroll for (var element = 0u; element < LINES * RUN; element += AT_ONCE) {
        let weight = step * RUN + element % RUN;
        let is_own_column = element / RUN == column_in_tile(0, thread) / LINE_SPAN;
        let pair = bitcast<vec2<f16>>(select(0, octets[weight / 8][weight / 2 % 4], is_own_column));
        @unroll for (var i = 0u; i < AT_ONCE; i++) {
            tile[element + i] = pair[weight % 2 + i];
        }
    }
    return tile;
}

fn add_sweep(sums: ptr<function, LineSums>, weights: array<TileUnits, TILES>, octets: array<vec4u, 4>, thread: u32) {
    const HALF_STEPS = 16 / RUN;
    @unroll for (var half = 0u; half < 2; half++) {
        var products: array<Sums, TILES>;
        @unroll(UNROLLS_PRODUCTS) for (var i = 0u; i < HALF_STEPS; i++) {
            let step = half * HALF_STEPS + i;
            let right = input_tile(octets, step, thread);
            @unroll(UNROLLS_PRODUCTS) for (var tile = 0u; tile < TILES; tile++) {
                let left = decode_tile(weights[tile], step);
                products[tile] = subgroupMatrixMultiplyAccumulate(left, right, products[tile]);
            }
        }
        @unroll for (var i = 0u; i < TILES * LINES; i++) {
            (*sums)[i] += products[i / LINES][i % LINES * RUN] * deferred_scale(weights[i / LINES][i % LINES], half);
        }
    }
}

fn accumulate(first_tile: u32, thread: u32) {
    fill_level_table(thread);
    let slice = thread / SUBGROUP_SIZE;
    if thread % SUBGROUP_SIZE < 4 {
        narrowed[slice][ZEROS + thread % 4] = array(vec2u(), vec2u());
    }
    var totals: LineSums;
    var squares = 0.0;
    @no_unroll for (var turn = 0u; turn < TURNS; turn++) {
        let first_sweep = turn * TURN_SWEEPS + slice * AHEAD;
        let weights = load_weights(first_tile, first_sweep, thread);
        let factor = narrow_inputs(load_inputs(&squares, first_sweep, thread), thread);
        var sums: LineSums;
        @unroll for (var sweep = 0u; sweep < AHEAD; sweep++) {
            add_sweep(&sums, weights[sweep], own_octets(sweep, thread), thread);
        }
        @unroll for (var i = 0u; i < TILES * LINES; i++) {
            totals[i] += sums[i] * factor;
        }
    }
    @unroll for (var i = 0u; i < TILES * LINES; i++) {
        let sum = line_sum(totals[i]);
        if share_of(thread) == 0 {
            partial[slice][i * LINE_SPAN + first_line_of(thread)] = sum;
        }
    }
    if NORM {
        let sum = team_sum(squares, thread, SUBGROUP_SIZE);
        if thread % SUBGROUP_SIZE == 0 {
            partial[slice][PLACES] = sum;
        }
    }
}
