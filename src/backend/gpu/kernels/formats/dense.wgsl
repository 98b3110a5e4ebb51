// Weights of ELEMENT_BYTES each, kept as the file has them. A format defines unit_pair and unit_pair_f16.

const UNIT_QUADS = 2 * ELEMENT_BYTES;
const_assert BAND_QUADS == SLOTS * UNIT_QUADS;

struct Unit {
    quads: array<vec4u, UNIT_QUADS>,
}

fn quad_index(line: u32, unit: u32, quad: u32) -> u32 {
    return (unit * UNIT_QUADS + quad) * BAND + line;
}

fn load_unit(row: Row, unit: u32) -> Unit {
    var loaded: Unit;
    @unroll for (var quad = 0u; quad < UNIT_QUADS; quad++) {
        loaded.quads[quad] = load_quad(row, quad_index(row.line, unit, quad));
    }
    return loaded;
}

fn unit_word(unit: Unit, word: u32) -> u32 {
    return unit.quads[word / 4][word % 4];
}

fn pack_unit(source_row: u32, unit: u32) -> Unit {
    var packed: Unit;
    @unroll for (var half = 0u; half < UNIT_QUADS * 8; half++) {
        let offset = unit * 32 * ELEMENT_BYTES + half * 2;
        if offset < SOURCE_ROW_BYTES {
            packed.quads[half / 8][half / 2 % 4] |= source_half(source_row + offset) << (half % 2 * 16);
        }
    }
    return packed;
}

fn store_units(band: u32, line: u32, unit: u32, units: array<Unit, 2>) {
    @unroll for (var i = 0u; i < 2; i++) {
        @unroll for (var quad = 0u; quad < UNIT_QUADS; quad++) {
            store_quad(band, quad_index(line + 8 * i, unit, quad), units[i].quads[quad]);
        }
    }
}
