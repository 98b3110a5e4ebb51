// Weights of the form level * scale - least. A band has these planes, where the type calls for them:
//
//   low      LOW_BITS (2, 4 or 8) of each code
//   high     HIGH_BITS (1 or 2) more
//   scales   16 bits a unit; lines i and i + 8 share a word, with those of the latter SCALES_SHIFT bits up
//   block    32 bits a block
//   columns  an f16 for each column, which all lines share
//
// Codes lie so that one mask leaves two neighbours in the mantissas of two f16 values, with no conversion.
// The constants come from the type's description in tensor/blocks.h. Its kind of scaling has a part that defines
// SCALES_SHIFT, unit_scale and scaled_f16, and for packing.wgsl, source_scales and source_block_scales.

const LOW_BITS = LOW_CODES[1];
const HIGH_BITS = HIGH_CODES[1];
const LOW_QUADS = (LOW_BITS + 3) / 4;
const BLOCKS = UNITS / BLOCK_UNITS;
const HIGH_PLANE = SLOTS * LOW_BITS;
const SCALE_PLANE = HIGH_PLANE + SLOTS * HIGH_BITS;
const BLOCK_PLANE = SCALE_PLANE + SLOTS * UNIT_SCALE_BYTES / 4;
const COLUMN_PLANE = BLOCK_PLANE + BLOCKS * BAND * BLOCK_SCALE_BYTES / 4;
const_assert BAND_QUADS * 4 == COLUMN_PLANE + UNITS * COLUMN_QUADS * 4;

// Words stay as loaded, so that nothing waits for a load before the unit is used.
struct Unit {
    low: array<vec4u, LOW_QUADS>,
    high: vec2u,
    scales: u32,
    scales_shift: u32,
    block_scales: u32,
    columns: array<vec4u, max(COLUMN_QUADS, 1)>,
}

// Codes of 2 bits fill half a quad, so lines i and i + 8 share one.
fn low_index(line: u32, unit: u32, quad: u32) -> u32 {
    return select((unit * LOW_QUADS + quad) * BAND + line, unit * 8 + line % 8, LOW_BITS == 2);
}

fn high_index(line: u32, unit: u32, word: u32) -> u32 {
    return HIGH_PLANE + (unit * HIGH_BITS + word) * BAND + line;
}

fn scales_index(line: u32, unit: u32) -> u32 {
    return SCALE_PLANE + unit * 8 + line % 8;
}

fn block_index(line: u32, unit: u32) -> u32 {
    return BLOCK_PLANE + unit / BLOCK_UNITS * BAND + line;
}

fn columns_index(unit: u32, quad: u32) -> u32 {
    return COLUMN_PLANE / 4 + unit * COLUMN_QUADS + quad;
}

fn load_unit(row: Row, unit: u32) -> Unit {
    var loaded: Unit;
    @unroll for (var quad = 0u; quad < LOW_QUADS; quad++) {
        let words = load_quad(row, low_index(row.line, unit, quad));
        loaded.low[quad] = select(words, words.zwzw, LOW_BITS == 2 && (row.line & 8) != 0);
    }
    @unroll for (var word = 0u; word < HIGH_BITS; word++) {
        loaded.high[word] = load_word(row, high_index(row.line, unit, word));
    }
    if UNIT_SCALE_BYTES > 0 {
        loaded.scales = load_word(row, scales_index(row.line, unit));
        loaded.scales_shift = row.line / 8 * SCALES_SHIFT;
    }
    if BLOCK_SCALE_BYTES > 0 {
        loaded.block_scales = load_word(row, block_index(row.line, unit));
    }
    @unroll for (var quad = 0u; quad < COLUMN_QUADS; quad++) {
        loaded.columns[quad] = load_quad(row, columns_index(unit, quad));
    }
    return loaded;
}

// A pair's first code is at these bits, and its second 16 bits above.
struct PairPlace {
    low_word: u32,
    low_bit: u32,
    high_word: u32,
    high_bit: u32,
}

// The pairs of one byte have their high bits as far apart as their low ones, so that one shift serves them all.
fn place_of(pair: u32) -> PairPlace {
    const BYTE_PAIRS = 8 / LOW_BITS;
    let taken = pair / BYTE_PAIRS * HIGH_BITS;
    let high_bit = pair % BYTE_PAIRS * LOW_BITS + taken % LOW_BITS + taken / LOW_BITS % 2 * 8;
    return PairPlace(pair * LOW_BITS / 16, pair * LOW_BITS % 16, taken / LOW_BITS / 2, high_bit);
}

// Two f16 values, each `bias` more than its code less ZERO. In 1024 + code the mantissa's lowest bit counts 1, and in
// 64 + code its fifth does, which spares all but the first code of a byte a shift.
struct BiasedPair {
    bits: u32,
    bias: f32,
}

// The numbers of `width` bits at bit `lift` of each half of a word.
fn lifted(word: u32, width: u32, lift: u32) -> u32 {
    // An instruction has room for one literal, so the mask and the exponent are one only if the latter is a variable.
    let exponents = launch.zero + (0x64006400 - lift * 0x04000400);
    return (word & ((((1u << width) - 1) * 0x10001) << lift)) | exponents;
}

// Regrouped with the scale, the difference would lose most of its bits.
@exact fn unbiased_f16(biased: BiasedPair) -> vec2<f16> {
    return bitcast<vec2<f16>>(biased.bits) - f16(biased.bias);
}

fn biased_pair(unit: Unit, pair: u32) -> BiasedPair {
    let place = place_of(pair);
    let lift = place.low_bit % 8;
    let low = unit.low[place.low_word / 4][place.low_word % 4] >> (place.low_bit - lift);
    var bits = lifted(low, LOW_BITS, lift);
    if HIGH_BITS > 0 {
        let wanted = lift + LOW_BITS;
        let lower = min(wanted, place.high_bit);
        let high = (unit.high[place.high_word] << (wanted - lower)) >> (place.high_bit - lower);
        bits |= high & ((((1u << HIGH_BITS) - 1) * 0x10001) << wanted);
    }
    return BiasedPair(bits, f32((1024u >> lift) + select(ZERO, CURVE_CODE, IS_CURVED != 0)));
}

// A table would cost a load for each curved level. This quartic in code - CURVE_CODE is within 0.45 of each level less
// CURVE_LEVEL, in f32 or f16 and fused or not. Adding a number whose last bit counts 1 then rounds it to the level.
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

// The scale and the least value of a pair.
fn pair_scale(unit: Unit, pair: u32) -> vec2f {
    return unit_scale(unit.scales >> unit.scales_shift, unit.block_scales, pair / 8);
}

fn column_scales(unit: Unit, pair: u32) -> vec2f {
    return unpack2x16float(unit.columns[pair / 4 % max(COLUMN_QUADS, 1)][pair % 4]);
}

fn unit_pair(unit: Unit, pair: u32) -> vec2f {
    let biased = biased_pair(unit, pair);
    let scale = pair_scale(unit, pair);
    var levels = unpack2x16float(biased.bits) - biased.bias;
    if IS_CURVED != 0 {
        levels = curved(levels);
    }
    let scaled = levels * scale.x;
    if COLUMN_QUADS > 0 {
        return scaled * column_scales(unit, pair);
    }
    return select(scaled, scaled - scale.y, HAS_LEAST != 0);
}

fn unit_pair_f16(unit: Unit, pair: u32) -> vec2<f16> {
    var levels = unbiased_f16(biased_pair(unit, pair));
    if IS_CURVED != 0 {
        levels = curved_f16(levels);
    }
    if COLUMN_QUADS > 0 {
        return levels * vec2<f16>(pair_scale(unit, pair).x * column_scales(unit, pair));
    }
    return scaled_f16(levels, unit.scales >> unit.scales_shift, unit.block_scales, pair / 8);
}
