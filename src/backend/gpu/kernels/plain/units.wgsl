// What the plain products need of quantised weights.

const STEP_COLUMNS = 32u;
const HAS_SHORT_STEPS = false;

fn load_step(row: Row, step: u32) -> Unit {
    return load_unit(row, step);
}

// Levels are small integers, so f16 holds them exactly, and makes two at once.
fn pair_factors(unit: Unit, pair: u32) -> vec2f {
    if COLUMN_QUADS > 0 {
        return pair_levels(unit, pair) * column_scales(unit, pair);
    } else if HAS_F16 {
        let levels = unbiased_f16(biased_pair(unit, pair));
        return vec2f(select(levels, curved_f16(levels), IS_CURVED != 0));
    }
    return pair_levels(unit, pair);
}

// Scales and least values go on the sums, which spares each weight an operation.
fn unit_dot(unit: Unit, values: array<vec4f, 8>) -> f32 {
    const GROUP_PAIRS = 16 / SCALES_IN_UNIT;
    var result = 0.0;
    @unroll for (var first = 0u; first < 16; first += GROUP_PAIRS) {
        var sum = 0.0;
        var total = 0.0;
        @unroll for (var i = 0u; i < GROUP_PAIRS; i++) {
            let factors = pair_factors(unit, first + i);
            let pair = select(values[(first + i) / 2].xy, values[(first + i) / 2].zw, i % 2 == 1);
            sum = fma(factors.y, pair.y, fma(factors.x, pair.x, sum));
            total += pair.x + pair.y;
        }
        let scale = pair_scale(unit, first);
        result = fma(sum, scale.x, select(result, fma(total, -scale.y, result), HAS_LEAST != 0));
    }
    return result;
}
