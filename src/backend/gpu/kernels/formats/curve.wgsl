// The 16 levels of a curved type. No instruction looks them up, so they are computed, and under HAS_LEVEL_TABLE half of
// them come from workgroup memory: neither the f16 units nor that memory would keep up with the weights alone.

// This quartic in code - CURVE_CODE is within 0.45 of each level less CURVE_LEVEL, in f32 or f16 and fused or not.
// Adding a number whose last bit counts 1 then rounds it to the level.
const CURVE_CODE = 5u;
const CURVE_LEVEL = -35.0;
const CURVE = vec4(0x1.b14p3, -0x1.574p-1, 0x1.078p-4, 0x1.86p-10);

@exact fn curved(x: vec2f) -> vec2f {
    let slope = fma(fma(fma(vec2(CURVE.w), x, vec2(CURVE.z)), x, vec2(CURVE.y)), x, vec2(CURVE.x));
    return fma(slope, x, vec2(0x1.8p23 + CURVE_LEVEL)) - 0x1.8p23;
}

@exact fn curved_f16(x: vec2<f16>) -> vec2<f16> {
    let slope = fma(fma(fma(vec2(CURVE.w), x, vec2(CURVE.z)), x, vec2(CURVE.y)), x, vec2(CURVE.x));
    return fma(slope, x, vec2(0x1.8p10 + CURVE_LEVEL)) - 0x1.8p10;
}

// The levels of both nibbles of a byte.
var<workgroup> level_table: array<u32, select(1, 256, HAS_LEVEL_TABLE)>;

// Every thread of the workgroup must call it.
fn fill_level_table(thread: u32) {
    if HAS_LEVEL_TABLE {
        for (var i = thread; i < 256; i += THREADS) {
            level_table[i] = bitcast<u32>(curved_f16(vec2<f16>(vec2(i % 16, i / 16)) - f16(CURVE_CODE)));
        }
        workgroupBarrier();
    }
}
