// What may happen to a quad of results on its way out, in this order: SILU, GATED (times a partner), ROPE (turned with
// a partner), RESIDUAL, and a store to the row's own place or, under CACHED, to its slot in a cache.

@group(0) @binding(4) var<storage, read_write> output_f16: array<vec2u>;
@group(0) @binding(5) var<storage> residual: array<vec4f>;
@group(0) @binding(5) var<storage> turns: array<vec2f>;

const HALF_HEAD = HEAD / 2;

// All that the epilogue reads, apart so that a kernel can ask for it long before it has its results.
struct Extras {
    cosines: vec4f,
    sines: vec4f,
    residual: vec4f,
    row: u32,
}

fn load_extras(row: u32, column: u32) -> Extras {
    var extras: Extras;
    if ROPE {
        @unroll for (var i = 0u; i < 4; i++) {
            let place = (column + i) % HEAD;
            let turn = turns[row * ((HEAD + 3) / 4 * 2) + select(place / 2, place % HALF_HEAD, PAIR_HALVES)];
            extras.cosines[i] = turn.x;
            extras.sines[i] = turn.y;
        }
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

fn finish(extras: Extras, column: u32, values: vec4f, partners: vec4f) {
    var result = values;
    if SILU {
        result /= 1 + exp(min(-result, vec4f(80)));
    }
    if GATED {
        result *= partners;
    }
    if ROPE {
        let places = (vec4u(column) + vec4u(0, 1, 2, 3)) % HEAD;
        let leads = select(places % 2 == vec4u(), places < vec4u(HALF_HEAD), PAIR_HALVES);
        result = result * extras.cosines + select(partners, -partners, leads) * extras.sines;
    }
    if RESIDUAL {
        result += extras.residual;
    }
    let index = extras.row * launch.pitch + column / 4;
    if CACHE_F16 {
        output_f16[index] = vec2u(pack_or_poison(result.xy), pack_or_poison(result.zw));
    } else {
        output[index] = result;
    }
}
