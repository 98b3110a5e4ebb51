const ELEMENT_BYTES = 2u;

fn unit_pair(unit: Unit, pair: u32) -> vec2f {
    return unpack2x16float(unit_word(unit, pair));
}

fn unit_pair_f16(unit: Unit, pair: u32) -> vec2<f16> {
    return bitcast<vec2<f16>>(unit_word(unit, pair));
}
