// Narrows a product's input to signed bytes, after an optional RMS norm. A team takes a row, and a thread a unit at a
// time. A unit becomes three quads: two of bytes in the order of formats/bytes.wgsl, then floats: their scale, the sum of
// what they stand for, and the same for each half.

@group(0) @binding(4) var<storage, read_write> narrowed: array<vec4u>;

const UNITS = COLUMNS / 32;
const_assert COLUMNS % 32 == 0;

fn narrow_unit(source: u32, place: u32, unit: u32, row_scale: f32) {
    var values: array<vec4f, 8>;
    var largest = 0u;
    @unroll for (var quad = 0u; quad < 8; quad++) {
        values[quad] = with_gain(input[source * INPUT_QUADS + unit * 8 + quad], unit * 8 + quad);
        largest = max(largest, largest_bits(values[quad]));
    }
    let scale = bitcast<f32>(largest) * (1.0 / 127);
    let inverse = 1 / scale;
    var words: array<vec4u, 2>;
    var sums = vec2i();
    @unroll for (var word = 0u; word < 8; word++) {
        let both = mat2x4f(values[word / 2 * 2], values[word / 2 * 2 + 1]);
        let chosen = select(vec4f(both[0].xy, both[1].xy), vec4f(both[0].zw, both[1].zw), word % 2 == 1).xzyw;
        words[word / 4][word % 4] = pack4xI8(vec4i(round(chosen * inverse)));
        sums[word / 4] += dot4I8Packed(words[word / 4][word % 4], 0x01010101);
    }
    let index = (place * UNITS + unit) * 3;
    narrowed[index] = words[0];
    narrowed[index + 1] = words[1];
    narrowed[index + 2] = bitcast<vec4u>(vec4f(vec4i(1, sums.x + sums.y, sums)) * (scale * row_scale));
}

fn run(group: vec3u, thread: u32) {
    let rows = start_batch(group);
    if group.x * (THREADS / TEAM) >= rows {
        return;
    }
    // Teams past the last row measure it too, as every thread must take part in a reduction.
    let row = group.x * (THREADS / TEAM) + thread / TEAM;
    let source = input_row(min(row, rows - 1));
    var squares = 0.0;
    if NORM {
        @unroll for (var turn = 0u; turn < (INPUT_QUADS + TEAM - 1) / TEAM; turn++) {
            let values = load_input(source, turn * TEAM + thread % TEAM);
            squares += dot(values, values);
        }
        squares = team_sum(squares, thread, TEAM);
    }
    for (var unit = thread % TEAM; unit < select(0, UNITS, row < rows); unit += TEAM) {
        narrow_unit(source, batch_row(row), unit, norm_scale(squares));
    }
}
