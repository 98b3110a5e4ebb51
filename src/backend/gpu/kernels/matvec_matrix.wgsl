// The sums of matvec.wgsl on the matrix units, which spare the lanes a multiply-add for each weight. A subgroup is a
// slice, and loads AHEAD sweeps at once.
//
// Each lane reads one quad of the input in a sweep, and puts it in its own column of the right operand in the one step
// that meets it. So no lane needs another's input, and a row's sum is the sum of its columns.

const THREADS = SPLIT * SUBGROUP_SIZE;
const_assert LINE_SPAN == 8 && SUBGROUP_SIZE == LINE_SPAN * SHARES;

fn spread_input(packed: vec2u, step: u32, thread: u32) -> Right {
    var tile = Right();
    @unroll for (var element = 0u; element < RUN; element += 2) {
        let weight = step * RUN + element;
        let pair = bitcast<vec2<f16>>(select(0, packed[weight / 2 % 2], weight / 4 == first_line_of(thread)));
        tile[element] = pair.x;
        tile[element + 1] = pair.y;
    }
    return tile;
}

struct Fetched {
    weights: array<array<TileUnits, TILES>, AHEAD>,
    inputs: array<vec4f, AHEAD>,
    gains: array<vec4f, AHEAD>,
}

fn quad_of(sweep: u32, thread: u32) -> u32 {
    return (sweep * SHARES + share_of(thread)) * 8 + first_line_of(thread);
}

fn fetch(first_tile: u32, first_sweep: u32, thread: u32) -> Fetched {
    var fetched: Fetched;
    @unroll for (var i = 0u; i < AHEAD; i++) {
        @unroll for (var tile = 0u; tile < TILES; tile++) {
            fetched.weights[i][tile] = load_tile(first_tile, tile, first_sweep + i, thread);
        }
    }
    @unroll for (var i = 0u; i < AHEAD; i++) {
        let quad = min(quad_of(first_sweep + i, thread), INPUT_QUADS - 1);
        fetched.inputs[i] = input[batch_row(0) * INPUT_QUADS + quad];
        fetched.gains[i] = with_gain(vec4f(1), quad);
    }
    return fetched;
}

struct Totals {
    sums: array<f32, TILES * LINES>,
    squares: f32,
}

fn multiply(totals: ptr<function, Totals>, fetched: Fetched, first_sweep: u32, thread: u32) {
    var values: array<vec4f, AHEAD>;
    var largest = 0.0;
    @unroll for (var i = 0u; i < AHEAD; i++) {
        var raw = fetched.inputs[i];
        if TURNS * TURN_SWEEPS * SHARES * 32 != COLUMNS {
            raw = without_padding(raw, quad_of(first_sweep + i, thread));
        }
        values[i] = raw * fetched.gains[i];
        (*totals).squares += dot(raw, raw);
        largest = max(largest, largest_magnitude(values[i]));
    }
    let scales = narrowing_scales(team_max(largest, thread, SUBGROUP_SIZE));

    var products: array<Sums, TILES>;
    @unroll for (var i = 0u; i < AHEAD; i++) {
        let packed = vec2u(pack2x16float(values[i].xy * scales.x), pack2x16float(values[i].zw * scales.x));
        @unroll for (var step = 0u; step < 32 / RUN; step++) {
            let right = spread_input(packed, step, thread);
            @unroll for (var tile = 0u; tile < TILES; tile++) {
                let left = decode_tile(fetched.weights[i][tile], step);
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

const TURN_SWEEPS = SPLIT * AHEAD;
const TURNS = (SWEEPS + TURN_SWEEPS - 1) / TURN_SWEEPS;

fn accumulate(first_tile: u32, thread: u32) {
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
