// Weights of ELEMENT_BYTES each, with the file's bits. Lines i and i + 8 take turns word by word, which is the order of
// a left operand's registers on cards whose lanes hold both. A format defines unit_pair and unit_pair_f16.

const UNIT_QUADS = 2 * ELEMENT_BYTES;
const_assert BAND_QUADS == SLOTS * UNIT_QUADS;

struct Unit {
    quads: array<vec4u, UNIT_QUADS>,
}

// An octet is 8 weights of a line, and a quad has two words of the same octet of both lines. Neighbouring lanes of a
// product load two lines of four octets at once, so each octet has its lines in another order, which puts those eight
// quads in different banks of the cache.
const OCTET_QUADS = UNIT_QUADS / 4;

fn quad_index(line: u32, unit: u32, octet: u32, quad: u32) -> u32 {
    return (unit * 8 * OCTET_QUADS + quad) * 8 + (octet * 16 * OCTET_QUADS + ((line % 8) ^ (octet * 2)));
}

// Makes an octet of the row octet `into` of `loaded`.
fn load_octet(loaded: ptr<function, Unit>, into: u32, row: Row, unit: u32, octet: u32) {
    @unroll for (var quad = 0u; quad < OCTET_QUADS; quad++) {
        let a = load_quad(row, quad_index(row.line, unit, octet, 2 * quad));
        let b = load_quad(row, quad_index(row.line, unit, octet, 2 * quad + 1));
        (*loaded).quads[into * OCTET_QUADS + quad] = select(vec4u(a.xz, b.xz), vec4u(a.yw, b.yw), (row.line & 8) != 0);
    }
}

fn load_unit(row: Row, unit: u32) -> Unit {
    var loaded: Unit;
    @unroll for (var octet = 0u; octet < 4; octet++) {
        load_octet(&loaded, octet, row, unit, octet);
    }
    return loaded;
}

fn unit_word(unit: Unit, word: u32) -> u32 {
    return unit.quads[word / 4][word % 4];
}

fn unscaled_pair_f16(unit: Unit, pair: u32) -> vec2<f16> {
    return unit_pair_f16(unit, pair);
}

fn deferred_scale(unit: Unit, half: u32) -> f32 {
    return 1;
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
        let first = quad_index(line, unit, quad / OCTET_QUADS, quad % OCTET_QUADS * 2);
        store_quad(band, first, vec4u(a.x, b.x, a.y, b.y));
        store_quad(band, first + 8, vec4u(a.z, b.z, a.w, b.w));
    }
}
