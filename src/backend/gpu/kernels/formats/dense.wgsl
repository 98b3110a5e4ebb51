// Weights of ELEMENT_BYTES each, with the file's bits. Lines i and i + 8 take turns word by word, which is the order of
// a left operand's registers on cards whose lanes hold both. A format defines unit_pair and unit_pair_f16.

const UNIT_QUADS = 2 * ELEMENT_BYTES;
const_assert BAND_QUADS == SLOTS * UNIT_QUADS;

struct Unit {
    quads: array<vec4u, UNIT_QUADS>,
}

// Each quad has two words of each of the two lines.
fn quad_index(line: u32, unit: u32, quad: u32) -> u32 {
    return (unit * UNIT_QUADS * 2 + quad) * 8 + line % 8;
}

// As a unit, four runs of 8 weights that start `step` runs apart. Those past the row's end repeat its last.
fn load_octets(row: Row, first: u32, step: u32) -> Unit {
    const OCTET_QUADS = UNIT_QUADS / 4;
    var loaded: Unit;
    @unroll for (var quad = 0u; quad < UNIT_QUADS; quad++) {
        var octet = first + quad / OCTET_QUADS * step;
        octet = select(min(octet, UNITS * 4 - 1), octet, step == 1);
        let pair = 2 * (octet * OCTET_QUADS + quad % OCTET_QUADS);
        let a = load_quad(row, quad_index(row.line, 0, pair));
        let b = load_quad(row, quad_index(row.line, 0, pair + 1));
        loaded.quads[quad] = select(vec4u(a.xz, b.xz), vec4u(a.yw, b.yw), (row.line & 8) != 0);
    }
    return loaded;
}

fn load_unit(row: Row, unit: u32) -> Unit {
    return load_octets(row, unit * 4, 1);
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
    @unroll for (var quad = 0u; quad < UNIT_QUADS; quad++) {
        let a = units[0].quads[quad];
        let b = units[1].quads[quad];
        store_quad(band, quad_index(line, unit, 2 * quad), vec4u(a.x, b.x, a.y, b.y));
        store_quad(band, quad_index(line, unit, 2 * quad + 1), vec4u(a.z, b.z, a.w, b.w));
    }
}
