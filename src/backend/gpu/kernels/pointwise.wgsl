// An epilogue on its own, for ops that ride on no product. A thread takes a quad. Rows may have any width, and partners
// repeat after `count` rows.

const THREADS = 128u;

@group(0) @binding(1) var<storage> operands: array<vec4f>;

fn rope_partners(row: u32, column: u32) -> vec4f {
    var partners: vec4f;
    @unroll for (var i = 0u; i < 4; i++) {
        let partner = rope_partner(column + i);
        partners[i] = input[row * launch.pitch + min(partner / 4, launch.pitch - 1)][partner % 4];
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
    var partners: vec4f;
    if ROPE {
        partners = rope_partners(row, quad * 4);
    } else if ONE_COLUMN {
        partners = operands[row % launch.count].xxxx;
    } else if PARTNER_ADDS || PARTNER_MULTIPLIES || PARTNER_DIVIDES {
        partners = operands[row % launch.count * launch.pitch + quad];
    }
    finish(load_extras(row, quad * 4), quad * 4, input[index], partners);
}
