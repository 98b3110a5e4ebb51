// What the plain products need of weights that are floats. A whole unit for a step of gemm_plain.wgsl would take too many
// registers.

const STEP_COLUMNS = 8u;
const HAS_SHORT_STEPS = true; // so that a loop or a branch round each would cost too much

fn load_step(row: Row, step: u32) -> Unit {
    var loaded: Unit;
    load_octet(&loaded, 0, row, step / 4, step % 4);
    return loaded;
}

fn unit_dot(unit: Unit, values: array<vec4f, 8>) -> f32 {
    var sums = vec2f();
    @unroll for (var quad = 0u; quad < 8; quad++) {
        sums = fma(unit_pair(unit, 2 * quad + 1), values[quad].zw, fma(unit_pair(unit, 2 * quad), values[quad].xy, sums));
    }
    return sums.x + sums.y;
}
