// An f16 scale, then 16 bytes: weights 0 to 15 in their low nibbles, and 16 to 31 in their high ones.

const LOW_BITS = 4u;
const HIGH_BITS = 0u;
const ZERO = 8u;

fn source_code(block: u32, unit: u32, i: u32) -> u32 {
    return (source_byte(block + 2 + i % 16) >> (i / 16 * 4)) & 15;
}
