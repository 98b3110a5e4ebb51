// An epilogue on its own, for ops that ride on no product. A thread takes a quad. Rows may have any width, and partners
// repeat after `count` rows. A norm of heads that are NORM_QUADS wide may come first, or else the sum of a
// product's PARTS.

const THREADS = 128u;

@group(0) @binding(1) var<storage> operands: array<vec4f>;

@group(0) @binding(3) var<storage> gains: array<vec4f>;

// Every thread of a head finds its scale. They read the same addresses, so that costs less than an exchange.
fn head_scale(index: u32) -> f32 {
    var squares = vec4f();
    for (var i = 0u; i < NORM_QUADS; i++) {
        let values = input[index / NORM_QUADS * NORM_QUADS + i];
        squares += values * values;
    }
    return inverseSqrt(dot(squares, vec4f(0.25 / f32(NORM_QUADS))) + launch.factor);
}

fn normed_input(index: u32, scale: f32) -> vec4f {
    if HEAD_NORM {
        return input[index] * scale * gains[index % NORM_QUADS];
    }
    var sum = input[index];
    @unroll for (var part = 1u; part < PARTS; part++) {
        sum += input[part * launch.most_rows * launch.pitch + index];
    }
    return sum;
}

fn rope_partners(row: u32, column: u32, scale: f32) -> vec4f {
    var partners: vec4f;
    @unroll for (var i = 0u; i < 4; i++) {
        let partner = rope_partner(column + i);
        partners[i] = normed_input(row * launch.pitch + min(partner / 4, launch.pitch - 1), scale)[partner % 4];
    }
    return partners;
}

fn run(group: vec3u, thread: u32) {
    let index = group.x * THREADS + thread;
    let row = index / launch.pitch;
    let quad = index % launch.pitch;
    if row >= row_count() {
        return;
    }
    var scale = 1.0;
    if HEAD_NORM {
        scale = head_scale(index);
    }
    var partners: vec4f;
    if ROPE {
        partners = rope_partners(row, quad * 4, scale);
    } else if ONE_COLUMN {
        partners = operands[row % launch.count].xxxx;
    } else if PARTNER_ADDS || PARTNER_MULTIPLIES || PARTNER_DIVIDES {
        partners = operands[row % launch.count * launch.pitch + quad];
    }
    let extras = load_extras(row, quad * 4);
    store_result(extras, quad * 4, finished(extras, quad * 4, normed_input(index, scale), partners));
}
