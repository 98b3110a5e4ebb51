// The sums of matvec.wgsl without matrix units. A team of eight threads takes AHEAD units a turn, each thread two
// lines of every tile. A slice is a subgroup's teams, or one team.
//
// Each thread reads a quad of a unit's input, and the team shares them through workgroup memory. A part under plain/
// defines how, in `share` and `add_line`.

const SLICE_THREADS = max(SUBGROUP_SIZE, 8);
const THREADS = SPLIT * SLICE_THREADS;
const TEAMS = THREADS / 8;
const TURNS = (UNITS + TEAMS * AHEAD - 1) / (TEAMS * AHEAD);

fn team_barrier() {
    if SUBGROUP_SIZE >= 8 {
        subgroupBarrier();
    } else {
        workgroupBarrier();
    }
}

struct Totals {
    sums: array<f32, 2 * TILES>,
    squares: f32,
}

fn take_turn(totals: ptr<function, Totals>, first_tile: u32, first_unit: u32, thread: u32) {
    var weights: array<array<Unit, 2 * TILES>, AHEAD>;
    var inputs: array<vec4f, AHEAD>;
    var gains: array<vec4f, AHEAD>;
    @unroll for (var i = 0u; i < AHEAD; i++) {
        let unit = min(first_unit + i * TEAMS, UNITS - 1);
        let quad = min(unit * 8 + thread % 8, INPUT_QUADS - 1);
        inputs[i] = input[input_row(0) * INPUT_QUADS + quad];
        gains[i] = with_gain(vec4f(1), quad);
        @unroll for (var line = 0u; line < 2 * TILES; line++) {
            weights[i][line] = load_unit(row_of(first_tile, line / 2, (thread % 8) | (line % 2 * 8)), unit);
        }
    }
    @unroll for (var i = 0u; i < AHEAD; i++) {
        var raw = inputs[i];
        if TURNS * AHEAD * TEAMS * 32 != COLUMNS {
            raw = without_padding(raw, (first_unit + i * TEAMS) * 8 + thread % 8);
        }
        (*totals).squares += dot(raw, raw);
        let values = share(raw * gains[i], thread);
        @unroll for (var line = 0u; line < 2 * TILES; line++) {
            (*totals).sums[line] = add_line((*totals).sums[line], weights[i][line], values);
        }
    }
}

fn accumulate(first_tile: u32, thread: u32) {
    var totals: Totals;
    @no_unroll for (var turn = 0u; turn < TURNS; turn++) {
        take_turn(&totals, first_tile, turn * AHEAD * TEAMS + thread / 8, thread);
    }
    let slice = thread / SLICE_THREADS;
    @unroll for (var line = 0u; line < 2 * TILES; line++) {
        var sum = totals.sums[line];
        @unroll for (var bit = 3u; bit < firstTrailingBit(SLICE_THREADS); bit++) {
            sum += exchange(sum, thread, 1u << bit);
        }
        if thread % SLICE_THREADS < 8 {
            partial[slice][line * 8 + thread % 8] = sum;
        }
    }
    if NORM {
        let sum = team_sum(totals.squares, thread, SLICE_THREADS);
        if thread % SLICE_THREADS == 0 {
            partial[slice][PLACES] = sum;
        }
    }
}
