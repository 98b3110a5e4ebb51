// What may happen to a quad of results on its way out, in this order: SCALE, BIAS, an activation, an op with a partner
// or ROPE, RESIDUAL, and a store to the row's own place or, under CACHED, to its slot in a cache. Under CHOSEN_TURNS
// there are `limit` rows of turns. ROPE turns the first TURNED_COLUMNS of each HEAD. Stored rows lack OMITTED_PADDING
// floats of their last quad.

@group(0) @binding(1) var<storage> bias: array<vec4f>;
@group(0) @binding(4) var<storage, read_write> output_f16: array<vec2u>;
@group(0) @binding(4) var<storage, read_write> output_floats: array<f32>;
@group(0) @binding(4) var<storage, read_write> output_float_pairs: array<vec2f>;
@group(0) @binding(5) var<storage> residual: array<vec4f>;
@group(0) @binding(5) var<storage> turns: array<vec2f>;
@group(0) @binding(5) var<storage> turn_quads: array<vec4f>;

const HALF_TURNED = TURNED_COLUMNS / 2;

// All that the epilogue reads, apart so that a kernel can ask for it long before it has its results.
struct Extras {
    bias: vec4f,
    partner_bias: vec4f,
    cosines: vec4f,
    sines: vec4f,
    residual: vec4f,
    row: u32,
}

fn load_turns(extras: ptr<function, Extras>, row: u32, column: u32) {
    if !PAIR_HALVES && HEAD % 4 == 0 && TURNED_COLUMNS == HEAD {
        let both = turn_quads[(row * HEAD + column % HEAD) / 4];
        (*extras).cosines = both.xxzz;
        (*extras).sines = both.yyww;
    } else {
        @unroll for (var i = 0u; i < 4; i++) {
            let place = (column + i) % HEAD;
            let pair = select(place / 2, place, PAIR_HALVES) % HALF_TURNED;
            let turn = select(vec2f(1, 0), turns[row * ((TURNED_COLUMNS + 3) / 4 * 2) + pair], place < TURNED_COLUMNS);
            (*extras).cosines[i] = turn.x;
            (*extras).sines[i] = turn.y;
        }
    }
}

fn rope_partner(column: u32) -> u32 {
    let place = column % HEAD;
    return column - place + select(place ^ 1, place + HALF_TURNED, PAIR_HALVES) % TURNED_COLUMNS;
}

fn load_extras(row: u32, column: u32) -> Extras {
    var extras: Extras;
    if BIAS {
        extras.bias = bias[column / 4];
        extras.partner_bias = select(extras.bias.yxwz, bias[rope_partner(column) / 4], PAIR_HALVES);
    }
    if CHOSEN_TURNS {
        load_turns(&extras, min(indices[row], launch.limit - 1), column);
    } else if ROPE {
        load_turns(&extras, row, column);
    }
    if RESIDUAL {
        extras.residual = residual[row * launch.pitch + column / 4];
    }
    extras.row = row;
    if CACHED {
        extras.row = indices[row];
    }
    return extras;
}

fn finished(extras: Extras, column: u32, values: vec4f, partners: vec4f) -> vec4f {
    var result = values;
    if SCALE {
        result *= launch.scale;
    }
    if BIAS {
        result += extras.bias;
    }
    result = activate(result);
    if PARTNER_ADDS {
        result += partners;
    } else if PARTNER_MULTIPLIES {
        result *= partners;
    } else if PARTNER_DIVIDES {
        result /= partners;
    }
    if ROPE {
        let places = (vec4u(column) + vec4u(0, 1, 2, 3)) % HEAD;
        let leads = select(places % 2 == vec4u(), places < vec4u(HALF_TURNED), PAIR_HALVES);
        let biased = select(partners, partners + extras.partner_bias, BIAS);
        result = result * extras.cosines + select(biased, -biased, leads) * extras.sines;
    }
    if RESIDUAL {
        result += extras.residual;
    }
    return result;
}

// In as few stores as the alignment allows, since each costs the memory system as much as a whole quad.
fn store_unpadded(first: u32, ends_row: bool, result: vec4f) {
    if ends_row {
        @unroll for (var i = 0u; i < 4 - OMITTED_PADDING; i++) {
            output_floats[first + i] = result[i];
        }
    } else if first % 4 == 0 {
        output[first / 4] = result;
    } else if first % 2 == 0 {
        output_float_pairs[first / 2] = result.xy;
        output_float_pairs[first / 2 + 1] = result.zw;
    } else {
        output_floats[first] = result.x;
        output_float_pairs[first / 2 + 1] = result.yz;
        output_floats[first + 3] = result.w;
    }
}

fn store_result(extras: Extras, column: u32, result: vec4f) {
    let index = extras.row * launch.pitch + column / 4;
    if AS_F16 {
        output_f16[index] = vec2u(pack_or_poison(result.xy), pack_or_poison(result.zw));
    } else if OMITTED_PADDING > 0 {
        store_unpadded(index * 4 - extras.row * OMITTED_PADDING, column / 4 == launch.pitch - 1, result);
    } else {
        output[index] = result;
    }
}
