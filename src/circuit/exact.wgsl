// What the stages and the interpreter share: their buffers, packing, and f32 arithmetic on bits that keeps subnormals
// and the sign of zero on a device that does not. No value that counts is infinite or NaN.
@group(0) @binding(0) var<storage, read> inputs: array<u32>;
@group(0) @binding(1) var<storage, read_write> outputs: array<u32>;
@group(0) @binding(2) var<storage, read_write> carry: array<u32>;
@group(0) @binding(3) var<storage, read> constants: array<u32>;

const TILE = 64u;
const SIGN = 0x80000000u;
const MAGNITUDE = 0x7fffffffu;
const LEAST_NORMAL = 0x00800000u;

// Either zero gives +0. The test is on the integer, so that no rule about floats can remove it.
fn bits_of(value: f32) -> u32 {
    let bits = bitcast<u32>(value);
    return select(bits, 0u, bits == SIGN);
}

// Above 2^23, the low bits of an f32 count in ones, which is cheaper than a conversion.
@exact fn pack(value: f32, scale: f32, lift: f32) -> u32 {
    return bitcast<u32>(fma(value, scale, lift)) & (LEAST_NORMAL - 1u);
}

@exact fn unpack(code: u32, step: f32, offset: f32) -> f32 {
    return fma(bitcast<f32>(code | 0x4b000000u), step, offset);
}

// The last bound is on the integer, because a record in doubt may give a NaN.
fn entry_at(position: f32, first: f32, last: f32) -> u32 {
    return min(u32(i32(floor(clamp(position, first, last))) - i32(first)), u32(i32(last) - i32(first)));
}

fn look_up(position: f32, first: f32, last: f32, start: u32) -> u32 {
    return constants[start + entry_at(position, first, last)];
}

// A value with the same floor, which is no subnormal.
fn position_of(bits: u32) -> f32 {
    return select(bitcast<f32>(bits), select(0.0, -0.5, bits > SIGN), (bits & MAGNITUDE) < LEAST_NORMAL);
}

fn exact_relu(bits: u32) -> u32 {
    return select(0u, bits, bits < SIGN);
}

// Times 2^64.
@exact fn widen(bits: u32) -> f32 {
    let subnormal = bitcast<u32>(f32(bits & MAGNITUDE) * 0x1p-85f) | (bits & SIGN);
    return bitcast<f32>(select(bits + (64u << 23u), subnormal, (bits & MAGNITUDE) < LEAST_NORMAL));
}

@exact fn exact_add(a: u32, b: u32) -> u32 {
    // From 2^-100 up, a subnormal is too small to change the sum, and no sum is one.
    if max(a & MAGNITUDE, b & MAGNITUDE) >= 27u << 23u {
        return bits_of(bitcast<f32>(a) + bitcast<f32>(b));
    }
    let sum = widen(a) + widen(b);
    let bits = bitcast<u32>(sum);
    let subnormal = select((bits & SIGN) | u32(abs(sum) * 0x1p85f), a & b & SIGN, (bits & MAGNITUDE) == 0u);
    return select(subnormal, bits - (64u << 23u), (bits & MAGNITUDE) >= 65u << 23u);
}

// Of two magnitudes that are not zero.
fn multiply_in_integers(magnitudes: vec2u) -> u32 {
    let spare = max(countLeadingZeros(magnitudes), vec2u(8u)) - 8u;
    let digits = ((magnitudes << spare) & vec2u(LEAST_NORMAL - 1u)) | vec2u(LEAST_NORMAL);
    let exponents = vec2i(max(magnitudes >> vec2u(23u), vec2u(1u))) - vec2i(spare);
    let top = digits >> vec2u(12u);
    let bottom = digits & vec2u(0xfffu);
    let low = bottom.x * bottom.y;
    let middle = top.x * bottom.y + bottom.x * top.y + (low >> 12u);
    let high = top.x * top.y + (middle >> 12u);
    // The product's leading bits, from bit 30 down. The lowest says whether any were left out.
    let is_short = u32(high < LEAST_NORMAL);
    let leading = ((high << 7u) | ((middle & 0xfffu) >> 5u) | u32(((middle & 31u) | (low & 0xfffu)) != 0u)) << is_short;
    let exponent = exponents.x + exponents.y - 126 - i32(is_short);
    let dropped = u32(7 + max(1 - exponent, 0));
    let shift = min(dropped, 31u);
    let rounded = (leading + (1u << (shift - 1u)) - 1u + ((leading >> shift) & 1u)) >> shift;
    return select((u32(max(exponent, 1) - 1) << 23u) + rounded, 0u, dropped > 31u);
}

@exact fn exact_multiply(a: u32, b: u32) -> u32 {
    let magnitudes = vec2u(a, b) & vec2u(MAGNITUDE);
    let smaller = min(magnitudes.x, magnitudes.y);
    var product = bitcast<u32>(bitcast<f32>(magnitudes.x) * bitcast<f32>(magnitudes.y)) & MAGNITUDE;
    if smaller != 0u && (smaller < LEAST_NORMAL || product <= LEAST_NORMAL) {
        product = multiply_in_integers(magnitudes);
    }
    return ((a ^ b) & SIGN) | product;
}

// Not zero, and below 2^-40, so perhaps off the safe grid of program.h.
fn is_tiny(bits: u32) -> bool {
    return (bits & MAGNITUDE) - 1u < (87u << 23u) - 1u;
}

// The weights and operands of a form.
var<private> terms: array<vec2u, 32>;

fn exact_sum(bias: u32, count: u32) -> u32 {
    var sum = bias;
    @no_unroll for (var i = 0u; i < count; i++) {
        sum = exact_add(sum, exact_multiply(terms[i].x, terms[i].y));
    }
    return sum;
}
