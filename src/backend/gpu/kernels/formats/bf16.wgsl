const ELEMENT_BYTES = 2u;

fn unit_pair(unit: Unit, pair: u32) -> vec2f {
    let word = unit_word(unit, pair);
    return bitcast<vec2f>(vec2u(word << 16, word & 0xffff0000));
}

fn unit_pair_f16(unit: Unit, pair: u32) -> vec2<f16> {
    return vec2<f16>(unit_pair(unit, pair));
}
