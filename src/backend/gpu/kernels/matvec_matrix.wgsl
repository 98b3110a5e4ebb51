// The sums of matvec.wgsl on the matrix units, which spare the lanes a multiply-add for each weight. A subgroup is a
// slice, and loads AHEAD sweeps at once.
//
// The lanes that meet the same unit each read a part of its input, and put that in their own column of the right
// operand, in the steps that need it. So no lane needs another's input, and a row's sum is the sum of its columns.

const THREADS = SPLIT * SUBGROUP_SIZE;
const TURN_SWEEPS = SPLIT * AHEAD;
const TURNS = (SWEEPS + TURN_SWEEPS - 1) / TURN_SWEEPS;
const OWN_QUADS = 8 / LINE_SPAN; // in a sweep

struct Fetched {
    weights: array<array<TileUnits, TILES>, AHEAD>,
    inputs: array<vec4f, AHEAD * OWN_QUADS>,
    gains: array<vec4f, AHEAD * OWN_QUADS>,
}

fn quad_of(first_sweep: u32, i: u32, thread: u32) -> u32 {
    let unit = (first_sweep + i / OWN_QUADS) * SHARES + share_of(thread);
    return unit * 8 + first_line_of(thread) * OWN_QUADS + i % OWN_QUADS;
}

fn fetch(first_tile: u32, first_sweep: u32, thread: u32) -> Fetched {
    var fetched: Fetched;
    @unroll for (var i = 0u; i < AHEAD; i++) {
        @unroll for (var tile = 0u; tile < TILES; tile++) {
            fetched.weights[i][tile] = load_tile(first_tile, tile, first_sweep + i, thread);
        }
    }
    @unroll for (var i = 0u; i < AHEAD * OWN_QUADS; i++) {
        let quad = min(quad_of(first_sweep, i, thread), INPUT_QUADS - 1);
        fetched.inputs[i] = input[input_row(0) * INPUT_QUADS + quad];
        fetched.gains[i] = with_gain(vec4f(1), quad);
    }
    return fetched;
}

alias Narrowed = array<vec2u, AHEAD * OWN_QUADS>;

fn spread_input(narrowed: Narrowed, sweep: u32, step: u32, thread: u32) -> Right {
    var tile = Right();
    @unroll for (var element = 0u; element < RUN; element += AT_ONCE) {
        let weight = step * RUN + element;
        let word = narrowed[sweep * OWN_QUADS + weight / 4 % OWN_QUADS][weight / 2 % 2];
        let pair = bitcast<vec2<f16>>(select(0, word, weight / 4 / OWN_QUADS == first_line_of(thread)));
        @unroll for (var i = 0u; i < AT_ONCE; i++) {
            tile[element + i] = pair[weight % 2 + i];
        }
    }
    return tile;
}

struct Totals {
    sums: array<f32, TILES * LINES>,
    squares: f32,
}

fn multiply(totals: ptr<function, Totals>, fetched: Fetched, first_sweep: u32, thread: u32) {
    var values: array<vec4f, AHEAD * OWN_QUADS>;
    var largest = 0.0;
    @unroll for (var i = 0u; i < AHEAD * OWN_QUADS; i++) {
        var raw = fetched.inputs[i];
        if TURNS * TURN_SWEEPS * SHARES * 32 != COLUMNS {
            raw = without_padding(raw, quad_of(first_sweep, i, thread));
        }
        values[i] = raw * fetched.gains[i];
        (*totals).squares += dot(raw, raw);
        largest = max(largest, largest_magnitude(values[i]));
    }
    let scales = narrowing_scales(team_max(largest, thread, SUBGROUP_SIZE));
    var narrowed: Narrowed;
    @unroll for (var i = 0u; i < AHEAD * OWN_QUADS; i++) {
        narrowed[i] = narrow_quad(values[i] * scales.x);
    }

    var products: array<Sums, TILES>;
    @unroll for (var sweep = 0u; sweep < AHEAD; sweep++) {
        @unroll(UNROLLS_PRODUCTS) for (var step = 0u; step < 32 / RUN; step++) {
            let right = spread_input(narrowed, sweep, step, thread);
            @unroll(UNROLLS_PRODUCTS) for (var tile = 0u; tile < TILES; tile++) {
                let left = decode_tile(fetched.weights[sweep][tile], step);
                products[tile] = subgroupMatrixMultiplyAccumulate(left, right, products[tile]);
            }
        }
    }
    @unroll for (var tile = 0u; tile < TILES; tile++) {
        @unroll for (var element = 0u; element < LINES * RUN; element++) {
            // The other columns are zero, and the driver does not compute what nothing reads.
            if RUN_COLUMNS[element % RUN] < LINE_SPAN {
                (*totals).sums[tile * LINES + element / RUN] += products[tile][element] * scales.y;
            }
        }
    }
}

fn accumulate(first_tile: u32, thread: u32) {
    fill_level_table(thread);
    let slice = thread / SUBGROUP_SIZE;
    var totals: Totals;
    @no_unroll for (var turn = 0u; turn < TURNS; turn++) {
        let first_sweep = turn * TURN_SWEEPS + slice * AHEAD;
        multiply(&totals, fetch(first_tile, first_sweep, thread), first_sweep, thread);
    }
    @unroll for (var i = 0u; i < TILES * LINES; i++) {
        let sum = line_sum(totals.sums[i]);
        if share_of(thread) == 0 {
            partial[slice][i * LINE_SPAN + first_line_of(thread)] = sum;
        }
    }
    if NORM {
        let sum = team_sum(totals.squares, thread, SUBGROUP_SIZE);
        if thread % SUBGROUP_SIZE == 0 {
            partial[slice][PLACES] = sum;
        }
    }
}
