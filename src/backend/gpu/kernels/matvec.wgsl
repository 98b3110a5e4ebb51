// One row times a matrix. A workgroup takes TILES tiles of weight rows and deals their columns into SPLIT slices.
// `accumulate` leaves each slice's sums in `partial`; the norm's scale is applied once, to the total.

const PLACES = TILES * TILE;

var<workgroup> partial: array<array<f32, PLACES + 4>, SPLIT>; // then the input's sum of squares

fn total(place: u32) -> f32 {
    var sum = 0.0;
    @unroll for (var slice = 0u; slice < SPLIT; slice++) {
        sum += partial[slice][place];
    }
    return sum;
}

fn total_quad(place: u32) -> vec4f {
    return vec4f(total(place), total(place + 1), total(place + 2), total(place + 3));
}

fn run(group: vec3u, thread: u32) {
    if (start_batch(group) == 0) & ROUTED {
        return;
    }
    let place = thread * 4;
    let column = select(NO_COLUMN, column_of(group.x * PLACES + place), place < PLACES);
    var extras: Extras;
    if column != NO_COLUMN {
        extras = load_extras(batch_row(0), column);
    }
    accumulate(group.x * TILES, thread);
    workgroupBarrier();
    if column != NO_COLUMN {
        let scale = norm_scale(total(PLACES));
        finish_product(extras, column, total_quad(place) * scale, total_quad((place ^ TILE) % PLACES) * scale);
    }
}
