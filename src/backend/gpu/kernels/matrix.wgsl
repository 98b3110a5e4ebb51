// Weights as they lie on the device. A unit is 32 consecutive weights of a row, and a band is 16 rows. Each band is
// one run of BAND_QUADS quads, split into planes, and a plane holds the same unit of all 16 rows side by side: lanes
// that take a row each then read one run of memory. Rows and columns are padded with zeros to whole bands and units.
//
// A family (formats/dense.wgsl or formats/quantised.wgsl) defines Unit, load_unit, unit_pair and unit_pair_f16;
// unscaled_pair_f16 and deferred_scale, whose product is the pair; and for repacking, pack_unit and store_units.
enable f16;

const BAND = 16u;
const UNITS = (COLUMNS + 31) / 32;
const SLOTS = UNITS * BAND;

@group(0) @binding(0) var<storage> matrix_quads: array<vec4u>;
@group(0) @binding(0) var<storage> matrix_words: array<u32>;
@group(0) @binding(1) var<storage> twin_quads: array<vec4u>;
@group(0) @binding(1) var<storage> twin_words: array<u32>;

// A row of the weights. A gated product reads a second matrix of the same type and shape, the twin.
struct Row {
    twin: bool,
    band: u32,
    line: u32,
}

fn load_quad(row: Row, quad: u32) -> vec4u {
    if GATED {
        if row.twin {
            return twin_quads[row.band * BAND_QUADS + quad];
        }
    }
    return matrix_quads[row.band * BAND_QUADS + quad];
}

fn load_word(row: Row, word: u32) -> u32 {
    if GATED {
        if row.twin {
            return twin_words[row.band * (BAND_QUADS * 4) + word];
        }
    }
    return matrix_words[row.band * (BAND_QUADS * 4) + word];
}

// Weights 4 * quad to 4 * quad + 3 of a unit, exactly as the file's format defines them.
fn unit_quad(unit: Unit, quad: u32) -> vec4f {
    return vec4f(unit_pair(unit, 2 * quad), unit_pair(unit, 2 * quad + 1));
}

// For repacking.
@group(0) @binding(2) var<storage> source: array<u32>;
@group(0) @binding(4) var<storage, read_write> packed_quads: array<vec4u>;
@group(0) @binding(4) var<storage, read_write> packed_words: array<u32>;

fn source_byte(offset: u32) -> u32 {
    return (source[offset / 4] >> (offset % 4 * 8)) & 0xff;
}

// `offset` is even.
fn source_half(offset: u32) -> u32 {
    return (source[offset / 4] >> (offset % 4 * 8)) & 0xffff;
}

fn store_quad(band: u32, quad: u32, value: vec4u) {
    packed_quads[band * BAND_QUADS + quad] = value;
}

fn store_word(band: u32, word: u32, value: u32) {
    packed_words[band * (BAND_QUADS * 4) + word] = value;
}
