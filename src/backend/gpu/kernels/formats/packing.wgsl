// From a file's blocks to the planes of quantised.wgsl. A type whose scales belong to rows has a row as its block, and
// its other planes follow the `launch.count` rows being repacked.

// `field` is a pm_bit_field: its start, its bits and its run.
fn source_field(field: array<u32, 3>, block: u32, index: u32) -> u32 {
    let bits = field[1];
    let run = field[2];
    if bits == 0 {
        return 0;
    }
    let runs = index / run * bits;
    return (source_byte(block + field[0] + runs / 8 * run + index % run) >> (runs % 8)) & ((1u << bits) - 1);
}

// Signed bytes become unsigned, 128 more.
fn source_number(low: array<u32, 3>, high: array<u32, 3>, block: u32, index: u32) -> u32 {
    let number = source_field(low, block, index) | (source_field(high, block, index) << low[1]);
    return select(number, number ^ 128, low[1] == 8);
}

// At any offset.
fn source_f16(offset: u32) -> u32 {
    return source_byte(offset) | (source_byte(offset + 1) << 8);
}

// Where a row's part of the second plane starts.
fn row_scales_offset(block: u32, size: u32) -> u32 {
    return launch.count * BLOCK_BYTES + block / BLOCK_BYTES * size;
}

fn pack_unit(source_row: u32, unit: u32) -> Unit {
    let block = source_row + unit / BLOCK_UNITS * BLOCK_BYTES;
    var packed: Unit;
    @unroll for (var i = 0u; i < 32; i++) {
        var code = ZERO;
        if COLUMNS % 32 == 0 || unit * 32 + i < COLUMNS {
            code = source_number(LOW_CODES, HIGH_CODES, block, unit % BLOCK_UNITS * 32 + i);
            if COLUMN_QUADS > 0 {
                let scale = source_f16(launch.count * (BLOCK_BYTES + 2) + (unit * 32 + i) * 2);
                packed.columns[i / 8 % max(COLUMN_QUADS, 1)][i / 2 % 4] |= scale << (i % 2 * 16);
            }
        }
        let place = place_of(i / 2);
        let low = code & ((1u << PLACED_BITS) - 1);
        packed.low[place.low_word / 4][place.low_word % 4] |= low << (place.low_bit + i % 2 * 16);
        packed.high[place.high_word] |= (code >> PLACED_BITS) << (place.high_bit + i % 2 * 16);
    }
    @unroll for (var word = 0u; word < 4 * IS_CURVED; word++) {
        packed.low[0][word] = swap_table_pairs(packed.low[0][word]);
    }
    if IS_FOLDED {
        let words = packed.low[0].xyz | ((packed.low[0].www << vec3u(3, 2, 1)) & vec3u(0x88888888));
        packed.low[0] = words.xyxy;
        packed.high.x = words.z;
    }
    packed.scales = source_scales(block, unit % BLOCK_UNITS);
    packed.block_scales = source_block_scales(block);
    return packed;
}

fn store_units(band: u32, line: u32, unit: u32, units: array<Unit, 2>) {
    @unroll for (var i = 0u; i < 2; i++) {
        @unroll for (var quad = 0u; quad < LOW_BITS / 4; quad++) {
            store_quad(band, low_index(line + 8 * i, unit, quad), units[i].low[quad]);
        }
        @unroll for (var word = 0u; word < HIGH_BITS; word++) {
            store_word(band, high_index(line + 8 * i, unit, word), units[i].high[word]);
        }
        if BLOCK_SCALE_BYTES > 0 && unit % BLOCK_UNITS == 0 {
            store_word(band, block_index(line + 8 * i, unit), units[i].block_scales);
        }
    }
    if LOW_BITS == 2 {
        store_quad(band, low_index(line, unit, 0), vec4u(units[0].low[0].xy, units[1].low[0].xy));
    }
    if UNIT_SCALE_BYTES > 0 {
        store_word(band, scales_index(line, unit), units[0].scales | (units[1].scales << SCALES_SHIFT));
    }
    @unroll for (var quad = 0u; quad < COLUMN_QUADS; quad++) {
        if line == 0 {
            store_quad(band, columns_index(unit, quad), units[0].columns[quad]);
        }
    }
}
