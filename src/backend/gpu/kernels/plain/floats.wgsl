// The arithmetic of gemm_plain.wgsl in f32.

const STEPS = (COLUMNS + STEP_COLUMNS - 1) / STEP_COLUMNS;
const STEP_QUADS = STEP_COLUMNS / 4;

fn source_row(row: u32) -> u32 {
    return input_row(row);
}

fn fetch_input(source: u32, quad: u32) -> vec4u {
    let values = input[source * INPUT_QUADS + min(quad, INPUT_QUADS - 1)];
    return bitcast<vec4u>(select(without_padding(values, quad), values, COLUMNS % (TURN_STEPS * STEP_COLUMNS) == 0));
}

fn multiply_step(sums: ptr<function, Sums>, lines: Lines, start: u32) {
    @unroll for (var quad = 0u; quad < STEP_QUADS; quad++) {
        let weights = transpose(mat4x4f(unit_quad(lines[0], quad), unit_quad(lines[1], quad), unit_quad(lines[2], quad),
                                        unit_quad(lines[3], quad)));
        @unroll for (var row = 0u; row < ROWS; row++) {
            (*sums)[row] = add_product((*sums)[row], weights, bitcast<vec4f>(staged_input(start, row, quad)));
        }
    }
}
