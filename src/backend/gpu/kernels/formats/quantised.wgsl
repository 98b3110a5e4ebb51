// Weights of the form (code - ZERO) * scale - least. A band has up to four planes:
//
//   low     LOW_BITS (4 or 8) of each code
//   high    HIGH_BITS (0 or 2) more
//   scales  16 bits a unit; lines i and i + 8 share a word
//   block   32 bits a block, under HAS_BLOCK_SCALES
//
// Codes lie so that one mask leaves two neighbours in the mantissas of two f16 values, with no conversion.
// A format defines those constants, HAS_LEAST, SPLITS_SCALE, unit_scale, and how to read its blocks: source_code,
// source_scales and source_block_scales.

const LOW_QUADS = LOW_BITS / 4;
const BLOCKS = UNITS / BLOCK_UNITS;
const HIGH_PLANE = SLOTS * LOW_BITS;
const SCALE_PLANE = HIGH_PLANE + SLOTS * HIGH_BITS;
const BLOCK_PLANE = SCALE_PLANE + SLOTS / 2;
const_assert BAND_QUADS * 4 == BLOCK_PLANE + select(0, BLOCKS * BAND, HAS_BLOCK_SCALES);

// Words stay as loaded, so that nothing waits for a load before the unit is used.
struct Unit {
    low: array<vec4u, LOW_QUADS>,
    high: vec2u,
    scales: u32,
    scales_shift: u32,
    block_scales: u32,
}

fn low_index(line: u32, unit: u32, quad: u32) -> u32 {
    return (unit * LOW_QUADS + quad) * BAND + line;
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

fn load_unit(row: Row, unit: u32) -> Unit {
    var loaded: Unit;
    @unroll for (var quad = 0u; quad < LOW_QUADS; quad++) {
        loaded.low[quad] = load_quad(row, low_index(row.line, unit, quad));
    }
    @unroll for (var word = 0u; word < HIGH_BITS; word++) {
        loaded.high[word] = load_word(row, high_index(row.line, unit, word));
    }
    loaded.scales = load_word(row, scales_index(row.line, unit));
    loaded.scales_shift = row.line / 8 * 16;
    if HAS_BLOCK_SCALES {
        loaded.block_scales = load_word(row, block_index(row.line, unit));
    }
    return loaded;
}

// A pair's first code is at these bits, and its second 16 bits above.
struct PairPlace {
    low_word: u32,
    low_bit: u32,
    high_bit: u32, // in word pair / 8
}

fn place_of(pair: u32) -> PairPlace {
    const WORD_PAIRS = 16 / LOW_BITS;
    return PairPlace(pair / WORD_PAIRS, pair % WORD_PAIRS * LOW_BITS, pair % 2 * 4 + (pair & 2) + (pair & 4) * 2);
}

// Two f16 values, each `bias` more than its code. In 1024 + code the mantissa's lowest bit counts 1, and in
// 64 + code its fifth does, which spares the odd nibbles a shift.
struct BiasedPair {
    bits: u32,
    bias: f32,
}

fn biased_pair(unit: Unit, pair: u32) -> BiasedPair {
    let place = place_of(pair);
    let lift = place.low_bit % 8;
    let low = unit.low[place.low_word / 4][place.low_word % 4] >> (place.low_bit - lift);
    // An instruction has room for one literal, so the mask and the exponent are one only if the latter is a variable.
    let exponents = launch.zero + (0x64006400 - lift * 0x04000400);
    var bits = (low & ((((1u << LOW_BITS) - 1) * 0x10001) << lift)) | exponents;
    if HIGH_BITS > 0 {
        let wanted = lift + LOW_BITS;
        let lower = min(wanted, place.high_bit);
        let high = (unit.high[pair / 8] << (wanted - lower)) >> (place.high_bit - lower);
        bits |= high & (0x30003u << wanted);
    }
    return BiasedPair(bits, f32((1024u >> lift) + ZERO));
}

// The scale and the least value of a pair.
fn pair_scale(unit: Unit, pair: u32) -> vec2f {
    return unit_scale(unit.scales >> unit.scales_shift, unit.block_scales, pair / 8);
}

fn unit_pair(unit: Unit, pair: u32) -> vec2f {
    let biased = biased_pair(unit, pair);
    let scale = pair_scale(unit, pair);
    let scaled = (unpack2x16float(biased.bits) - biased.bias) * scale.x;
    return select(scaled, scaled - scale.y, HAS_LEAST);
}

fn unit_pair_f16(unit: Unit, pair: u32) -> vec2<f16> {
    let biased = biased_pair(unit, pair);
    let scale = vec2<f16>(pair_scale(unit, pair));
    let codes = exact_difference(bitcast<vec2<f16>>(biased.bits), f16(biased.bias));
    if SPLITS_SCALE {
        return times_split_scale(codes, pair_scale(unit, pair).x);
    }
    if HAS_LEAST {
        return fma(codes, scale.xx, -scale.yy);
    }
    return codes * scale.x;
}

// Rounds once, where a scale in f16 would round twice: 4-bit codes times a scale of 8 bits are exact.
@exact fn times_split_scale(codes: vec2<f16>, scale: f32) -> vec2<f16> {
    let high = bitcast<f32>((bitcast<u32>(scale) + 0x8000) & 0xffff0000);
    return fma(codes, vec2(f16(high)), codes * f16(scale - high));
}

// Regrouped with the scale, the difference would lose most of its bits.
@exact fn exact_difference(biased: vec2<f16>, bias: f16) -> vec2<f16> {
    return biased - bias;
}

fn pack_unit(source_row: u32, unit: u32) -> Unit {
    let block = source_row + unit / BLOCK_UNITS * BLOCK_BYTES;
    var packed: Unit;
    @unroll for (var i = 0u; i < 32; i++) {
        let code = source_code(block, unit % BLOCK_UNITS, i);
        let place = place_of(i / 2);
        let low = code & ((1u << LOW_BITS) - 1);
        packed.low[place.low_word / 4][place.low_word % 4] |= low << (place.low_bit + i % 2 * 16);
        packed.high[i / 16] |= (code >> LOW_BITS) << (place.high_bit + i % 2 * 16);
    }
    packed.scales = source_scales(block, unit % BLOCK_UNITS);
    packed.block_scales = source_block_scales(block);
    return packed;
}

fn store_units(band: u32, line: u32, unit: u32, units: array<Unit, 2>) {
    @unroll for (var i = 0u; i < 2; i++) {
        @unroll for (var quad = 0u; quad < LOW_QUADS; quad++) {
            store_quad(band, low_index(line + 8 * i, unit, quad), units[i].low[quad]);
        }
        @unroll for (var word = 0u; word < HIGH_BITS; word++) {
            store_word(band, high_index(line + 8 * i, unit, word), units[i].high[word]);
        }
        if HAS_BLOCK_SCALES && unit % BLOCK_UNITS == 0 {
            store_word(band, block_index(line + 8 * i, unit), units[i].block_scales);
        }
    }
    store_word(band, scales_index(line, unit), units[0].scales | (units[1].scales << 16));
}
