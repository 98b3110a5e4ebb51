// What all products share: which weight row serves which place in the grid.
//
// A kernel computes consecutive places, in tiles of TILE. Where the epilogue needs a partner from far away (the twin
// matrix of a gate, or the other half of a head), each odd tile holds the partners of the even tile before it.

const PAIRED = GATED || (ROPE && PAIR_HALVES);

// Counted from the start of the bound part.
fn first_row_of(tile: u32) -> u32 {
    if !PAIRED {
        return tile * TILE;
    }
    let position = tile / 2 * TILE;
    if GATED {
        return position;
    }
    return position / HALF_TURNED * HEAD + position % HALF_TURNED + tile % 2 * HALF_TURNED;
}

// Tile `first_tile + offset`, where first_tile is even in a paired product. Tiles past the end read the last band.
fn row_of(first_tile: u32, offset: u32, line: u32) -> Row {
    let first = first_row_of(first_tile + offset);
    let bands = (launch.count + BAND - 1) / BAND;
    let band = min(first / BAND, bands - 1) + batch_matrix * bands;
    return Row(offset % 2 == 1, band, select(first % BAND + line, line, TILE == BAND));
}

// The result's column for the quad at `place`, or NO_COLUMN if that quad is not stored.
const NO_COLUMN = 0xffffffffu;
fn column_of(place: u32) -> u32 {
    let row = first_row_of(place / TILE) + place % TILE;
    return select(launch.first + row, NO_COLUMN, row >= launch.count || (GATED && place / TILE % 2 == 1));
}

// `across` holds the sums at place ^ TILE.
fn finished_product(extras: Extras, column: u32, sums: vec4f, across: vec4f) -> vec4f {
    return finished(extras, column, sums, select(sums.yxwz, across, PAIRED));
}

fn finish_product(extras: Extras, column: u32, sums: vec4f, across: vec4f) {
    store_result(extras, column, finished_product(extras, column, sums, across));
}
