const ELEMENT_BYTES = 4u;

fn unit_pair(unit: Unit, pair: u32) -> vec2f {
    return bitcast<vec2f>(vec2u(unit_word(unit, 2 * pair), unit_word(unit, 2 * pair + 1)));
}

fn unit_pair_f16(unit: Unit, pair: u32) -> vec2<f16> {
    return vec2<f16>(unit_pair(unit, pair));
}
