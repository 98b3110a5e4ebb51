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

// Codes of 2 bits fill half a quad, so lines i and i + 8 share one. As in dense.wgsl, the order of the lines changes
// from unit to unit, for the banks of the cache.
fn low_index(line: u32, unit: u32, quad: u32) -> u32 {
    let place = (line % 8) ^ (unit % 4 * 2);
    return select((unit * LOW_QUADS + quad) * BAND + (line & 8) + place, unit * 8 + place, LOW_BITS == 2);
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

// Codes are decoded from words of PLACED_BITS a code. Two kinds are stored a little differently. Codes of 3 bits take
// three words, and the bits of a fourth lie above their nibbles. Curved codes have the pairs for the table as bytes.
const IS_FOLDED = LOW_BITS + HIGH_BITS == 3;
const PLACED_BITS = select(LOW_BITS, 4, IS_FOLDED);

// Turns the last two pairs of a word into its bytes 1 and 3, or back.
fn swap_table_pairs(word: u32) -> u32 {
    let difference = (word ^ (word >> 12)) & 0xf000;
    return word ^ (difference * 0x1001);
}

// The bits that are no part of a code may be anything.
fn placed_word(unit: Unit, word: u32, pair: u32) -> u32 {
    if IS_FOLDED {
        let words = vec3u(unit.low[0].xy, unit.high.x);
        let tops = words >> vec3u(3, 2, 1);
        let lower = (tops.x & 0x11111111) | (tops.y & 0xeeeeeeee);
        return vec4u(words, (lower & 0x33333333) | (tops.z & 0xcccccccc))[word];
    }
    let stored = unit.low[word / 4][word % 4];
    return select(stored, swap_table_pairs(stored), IS_CURVED != 0 && pair % 4 >= 2);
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
    const BYTE_PAIRS = 8 / PLACED_BITS;
    let taken = pair / BYTE_PAIRS * HIGH_BITS;
    let high_bit = pair % BYTE_PAIRS * PLACED_BITS + taken % PLACED_BITS + taken / PLACED_BITS % 2 * 8;
    return PairPlace(pair * PLACED_BITS / 16, pair * PLACED_BITS % 16, taken / PLACED_BITS / 2, high_bit);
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
    let low = placed_word(unit, place.low_word, pair) >> (place.low_bit - lift);
    var bits = lifted(low, select(LOW_BITS, 3, IS_FOLDED), lift);
    if HIGH_BITS > 0 && !IS_FOLDED {
        let wanted = lift + LOW_BITS;
        let lower = min(wanted, place.high_bit);
        let high = (unit.high[place.high_word] << (wanted - lower)) >> (place.high_bit - lower);
        bits |= high & ((((1u << HIGH_BITS) - 1) * 0x10001) << wanted);
    }
    return BiasedPair(bits, f32((1024u >> lift) + select(ZERO, CURVE_CODE, IS_CURVED != 0)));
}

// The scale and the least value of a pair.
fn pair_scale(unit: Unit, pair: u32) -> vec2f {
    return unit_scale(unit.scales >> unit.scales_shift, unit.block_scales, pair / 8);
}

fn column_scales(unit: Unit, pair: u32) -> vec2f {
    return unpack2x16float(unit.columns[pair / 4 % max(COLUMN_QUADS, 1)][pair % 4]);
}

fn pair_levels(unit: Unit, pair: u32) -> vec2f {
    let biased = biased_pair(unit, pair);
    let levels = unpack2x16float(biased.bits) - biased.bias;
    if IS_CURVED != 0 {
        return curved(levels);
    }
    return levels;
}

fn unit_pair(unit: Unit, pair: u32) -> vec2f {
    let scale = pair_scale(unit, pair);
    let scaled = pair_levels(unit, pair) * scale.x;
    if COLUMN_QUADS > 0 {
        return scaled * column_scales(unit, pair);
    }
    return select(scaled, scaled - scale.y, HAS_LEAST != 0);
}

fn pair_levels_f16(unit: Unit, pair: u32) -> vec2<f16> {
    var levels = unbiased_f16(biased_pair(unit, pair));
    if HAS_LEVEL_TABLE && pair % 4 >= 2 {
        levels = bitcast<vec2<f16>>(level_table[extractBits(unit.low[0][pair / 4], pair % 2 * 16 + 8, 8)]);
    } else if IS_CURVED != 0 {
        levels = curved_f16(levels);
    }
    return levels;
}

fn unit_pair_f16(unit: Unit, pair: u32) -> vec2<f16> {
    let levels = pair_levels_f16(unit, pair);
    if COLUMN_QUADS > 0 {
        return levels * vec2<f16>(pair_scale(unit, pair).x * column_scales(unit, pair));
    }
    return scaled_f16(levels, unit.scales >> unit.scales_shift, unit.block_scales, pair / 8);
}

// Deferring a least value too would take the sum of the input, which costs as much as it saves.
const DEFERS_SCALE = HAS_LEAST == 0 && COLUMN_QUADS == 0;

fn unscaled_pair_f16(unit: Unit, pair: u32) -> vec2<f16> {
    return select(unit_pair_f16(unit, pair), pair_levels_f16(unit, pair), DEFERS_SCALE);
}

fn deferred_scale(unit: Unit, half: u32) -> f32 {
    return select(1, pair_scale(unit, half * 8).x, DEFERS_SCALE);
}
