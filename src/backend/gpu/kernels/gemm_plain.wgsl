// Many rows times a matrix without matrix units. A team of eight threads takes ROWS rows and two tiles, each thread two
// lines of each tile. DOWN by ACROSS teams make a slice, and SPLIT slices share out the columns, DEPTH steps a turn.
//
// Weights go from memory to registers, where each serves all of the thread's rows. The input passes through workgroup
// memory, and a team reads it as one. Both are fetched ahead. Parts under plain/ supply the rest: units.wgsl or
// octets.wgsl loads a step of weights, and floats.wgsl or bytes.wgsl multiplies it by STEP_QUADS of each row.

const SLICE_TEAMS = DOWN * ACROSS;
const SLICE_THREADS = 8 * SLICE_TEAMS;
const THREADS = SPLIT * SLICE_THREADS;
const TURN_STEPS = SPLIT * DEPTH;
const TURNS = (STEPS + TURN_STEPS - 1) / TURN_STEPS;

// Teams that read different inputs find them an odd number of quads apart, and so in different banks.
const ROW_QUADS = DEPTH * STEP_QUADS;
const TEAM_PITCH = (ROWS * ROW_QUADS) | 1;
const STAGE = SPLIT * DOWN * TEAM_PITCH;
const STAGE_LOADS = (DOWN * ROWS * SPLIT * ROW_QUADS + THREADS - 1) / THREADS;

// Afterwards the same memory serves plain/results.wgsl.
var<workgroup> staged: array<vec4u, max(2 * STAGE, ROUND_ROWS * THREADS)>;

alias Lines = array<Unit, 4>;
alias Sums = array<vec4f, ROWS>; // of the four lines

fn staged_input(step_start: u32, row: u32, quad: u32) -> vec4u {
    return staged[step_start + row * ROW_QUADS + quad];
}

// A row, and a quad of its turn.
fn input_place(load: u32, thread: u32) -> vec2u {
    return load_place(load, DOWN * ROWS, SPLIT * ROW_QUADS, thread);
}

alias Fetched = array<vec4u, STAGE_LOADS>;

fn fetch_turn(sources: array<u32, STAGE_LOADS>, turn: u32, thread: u32) -> Fetched {
    var fetched: Fetched;
    @unroll for (var i = 0u; i < STAGE_LOADS; i++) {
        fetched[i] = fetch_input(sources[i], turn * SPLIT * ROW_QUADS + input_place(i, thread).y);
    }
    return fetched;
}

fn stage(fetched: Fetched, side: u32, thread: u32) {
    @unroll for (var i = 0u; i < STAGE_LOADS; i++) {
        let place = input_place(i, thread);
        let team = place.y / ROW_QUADS * DOWN + place.x / ROWS;
        staged[side + team * TEAM_PITCH + place.x % ROWS * ROW_QUADS + place.y % ROW_QUADS] = fetched[i];
    }
}

fn load_lines(first_tile: u32, step: u32, thread: u32) -> Lines {
    var lines: Lines;
    @unroll for (var i = 0u; i < 4; i++) {
        lines[i] = load_step(row_of(first_tile, i / 2, (thread % 8) | (i % 2 * 8)), min(step, STEPS - 1));
    }
    return lines;
}

fn run(group: vec3u, thread: u32) {
    let rows = start_batch(group);
    let first_row = group.x * DOWN * ROWS;
    if first_row >= rows {
        return;
    }
    let slice = select(0, thread / SLICE_THREADS, SPLIT > 1);
    let down = thread / 8 / ACROSS % DOWN;
    let first_tile = (group.y * ACROSS + thread / 8 % ACROSS) * 2;
    let has_rows = first_row + down * ROWS < rows;
    var sources: array<u32, STAGE_LOADS>;
    @unroll for (var i = 0u; i < STAGE_LOADS; i++) {
        sources[i] = source_row(min(first_row + input_place(i, thread).x, rows - 1));
    }

    var sums: Sums;
    var inputs: Fetched;
    var next: Lines;
    if is_opaquely_true() {
        inputs = fetch_turn(sources, 0, thread);
        next = load_lines(first_tile, slice * DEPTH, thread);
    }
    @no_unroll for (var turn = 0u; turn < TURNS; turn++) {
        let side = turn % 2 * STAGE;
        stage(inputs, side, thread);
        inputs = fetch_turn(sources, turn + 1, thread);
        workgroupBarrier();
        @unroll(HAS_SHORT_STEPS) for (var i = 0u; i < DEPTH; i++) {
            let step = turn * TURN_STEPS + slice * DEPTH + i;
            let lines = next;
            next = load_lines(first_tile, step + select(1, TURN_STEPS - DEPTH + 1, i == DEPTH - 1), thread);
            // The branch also keeps the loads above from sinking into the arithmetic.
            if HAS_SHORT_STEPS || ((step < STEPS) & has_rows) {
                multiply_step(&sums, lines, side + (slice * DOWN + down) * TEAM_PITCH + i * STEP_QUADS);
            }
        }
    }
    finish_sums(sums, group, rows, thread);
}
