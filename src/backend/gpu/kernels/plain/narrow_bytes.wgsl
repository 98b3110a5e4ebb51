// Narrows a product's input to signed bytes, after an optional RMS norm. A team takes a row, and a thread a unit at a
// time. A unit becomes three quads: two of bytes in the order of formats/bytes.wgsl, then floats: their scale, the sum of
// what they stand for, and the same for each half.

@group(0) @binding(4) var<storage, read_write> narrowed: array<vec4u>;

const UNITS = COLUMNS / 32;
const TURNS = (UNITS + TEAM - 1) / TEAM;
const_assert COLUMNS % 32 == 0;

// A unit before the norm's scale, which only its third quad needs.
struct Narrowed {
    words: array<vec4u, 2>,
    measures: vec4f,
    squares: f32,
}

fn narrow_unit(source: u32, unit: u32) -> Narrowed {
    var result: Narrowed;
    var values: array<vec4f, 8>;
    var largest = 0u;
    @unroll for (var quad = 0u; quad < 8; quad++) {
        let raw = input[source * INPUT_QUADS + unit * 8 + quad];
        result.squares += dot(raw, raw);
        values[quad] = with_gain(raw, unit * 8 + quad);
        largest = max(largest, largest_bits(values[quad]));
    }
    let scale = bitcast<f32>(largest) * (1.0 / 127);
    var sums = vec2i();
    @unroll for (var word = 0u; word < 8; word++) {
        let both = mat2x4f(values[word / 2 * 2], values[word / 2 * 2 + 1]);
        let chosen = select(vec4f(both[0].xy, both[1].xy), vec4f(both[0].zw, both[1].zw), word % 2 == 1).xzyw;
        result.words[word / 4][word % 4] = pack4xI8(vec4i(round(chosen * (1 / scale))));
        sums[word / 4] += dot4I8Packed(result.words[word / 4][word % 4], 0x01010101);
    }
    result.measures = vec4f(vec4i(1, sums.x + sums.y, sums)) * scale;
    return result;
}

fn run(group: vec3u, thread: u32) {
    let rows = start_batch(group);
    if group.x * (THREADS / TEAM) >= rows {
        return;
    }
    // Teams past the last row stay, as every thread must take part in a reduction.
    let row = group.x * (THREADS / TEAM) + thread / TEAM;
    let units = select(0, UNITS, row < rows);
    let first = batch_row(row) * UNITS;
    var measures: array<vec4f, TURNS>;
    var squares = 0.0;
    for (var turn = 0u; turn < TURNS; turn++) {
        let unit = turn * TEAM + thread % TEAM;
        if unit < units {
            let result = narrow_unit(input_row(row), unit);
            narrowed[(first + unit) * 3] = result.words[0];
            narrowed[(first + unit) * 3 + 1] = result.words[1];
            measures[turn] = result.measures;
            squares += result.squares;
        }
    }
    if NORM {
        squares = team_sum(squares, thread, TEAM);
    }
    for (var turn = 0u; turn < TURNS; turn++) {
        let unit = turn * TEAM + thread % TEAM;
        if unit < units {
            narrowed[(first + unit) * 3 + 2] = bitcast<vec4u>(measures[turn] * norm_scale(squares));
        }
    }
}
