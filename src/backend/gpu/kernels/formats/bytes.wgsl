// The levels of quantised.wgsl as signed bytes, each BYTE_FACTOR times what it stands for. Word 2n has weights 0, 4, 1
// and 5 of a unit's nth octet, and word 2n + 1 has weights 2, 6, 3 and 7. That is how nibbles lie, so one mask makes
// a word.

// Codes that are centred on ZERO go to the top of their bytes, where turning the highest bit takes that off.
const BYTE_SHIFT = select(8 - LOW_BITS - HIGH_BITS, 0, ZERO == 0);
const BYTE_FACTOR = f32(1u << BYTE_SHIFT);
const_assert ZERO == 0 || ZERO << BYTE_SHIFT == 128;

const GROUP_WORDS = 8 / SCALES_IN_UNIT;

// The numbers of `width` bits at these bits of each half of two words.
fn interleaved(first: u32, first_bit: u32, second: u32, second_bit: u32, width: u32) -> u32 {
    let mask = ((1u << width) - 1) * 0x10001;
    return ((first >> first_bit) & mask) | (((second >> second_bit) & mask) << 8);
}

fn unit_bytes(unit: Unit, word: u32) -> u32 {
    let pair = word / 2 * 4 + word % 2;
    if IS_CURVED != 0 {
        return pack4xI8(vec4i(vec4f(pair_levels(unit, pair), pair_levels(unit, pair + 2)).xzyw));
    }
    const WIDTH = select(LOW_BITS, 3, IS_FOLDED);
    let a = place_of(pair);
    let b = place_of(pair + 2);
    let low = placed_word(unit, a.low_word, pair);
    var codes = select(interleaved(low, a.low_bit, placed_word(unit, b.low_word, pair), b.low_bit, WIDTH),
                       (low >> a.low_bit) & (((1u << WIDTH) - 1) * 0x01010101), PLACED_BITS == 4);
    if HIGH_BITS > 0 && !IS_FOLDED {
        codes |= interleaved(unit.high[a.high_word], a.high_bit, unit.high[b.high_word], b.high_bit, HIGH_BITS) << LOW_BITS;
    }
    // As in `lifted`, the mask and the turn are one instruction only if the latter is a variable.
    return select(codes, (codes << BYTE_SHIFT) ^ (launch.zero + 0x80808080), ZERO != 0);
}
