// An f16 scale, then 32 signed bytes.

const LOW_BITS = 8u;
const HIGH_BITS = 0u;
const ZERO = 128u;

fn source_code(block: u32, unit: u32, i: u32) -> u32 {
    return source_byte(block + 2 + i) ^ 128;
}
