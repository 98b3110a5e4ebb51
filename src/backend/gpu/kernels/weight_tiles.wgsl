// Weights as left operands, decoded in registers. A sum does not care for the order of its terms, so each lane takes a
// whole unit of each of its lines, and the right operand follows suit: a sweep is SHARES units of a row, and in step s
// of it a lane holds weights s * RUN to s * RUN + RUN - 1 of its unit.

const SWEEPS = (UNITS + SHARES - 1) / SHARES;

alias TileUnits = array<Unit, LINES>;

fn load_units(first_tile: u32, offset: u32, unit: u32, thread: u32) -> TileUnits {
    var units: TileUnits;
    @unroll for (var line = 0u; line < LINES; line++) {
        units[line] = load_unit(row_of(first_tile, offset, first_line_of(thread) | (line * LINE_SPAN)), unit);
    }
    return units;
}

// Units past the row's end repeat the last one; the other operand is zero there.
fn load_tile(first_tile: u32, offset: u32, sweep: u32, thread: u32) -> TileUnits {
    return load_units(first_tile, offset, min(sweep * SHARES + share_of(thread), UNITS - 1), thread);
}

// For a kernel that SCALES_SUMS, the weights lack their deferred_scale. Only a constant condition spares the driver the
// code of the other form.
fn decode_tile(units: TileUnits, step: u32) -> Left {
    var tile = Left();
    @unroll for (var element = 0u; element < LINES * RUN; element += AT_ONCE) {
        let weight = step * RUN + element % RUN;
        var pair: vec2<f16>;
        if SCALES_SUMS {
            pair = unscaled_pair_f16(units[element / RUN], weight / 2);
        } else {
            pair = unit_pair_f16(units[element / RUN], weight / 2);
        }
        @unroll for (var i = 0u; i < AT_ONCE; i++) {
            tile[element + i] = pair[weight % 2 + i];
        }
    }
    return tile;
}
