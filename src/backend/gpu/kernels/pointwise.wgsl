// An epilogue on its own, for ops that ride on no product. A thread takes a quad.

const THREADS = 128u;

@group(0) @binding(1) var<storage> factors: array<vec4f>;

fn rope_partners(row: u32, column: u32) -> vec4f {
    var partners: vec4f;
    @unroll for (var i = 0u; i < 4; i++) {
        let own = column + i;
        let partner = select(own ^ 1, own - own % HEAD + (own + HALF_HEAD) % HEAD, PAIR_HALVES);
        partners[i] = load_input(row, partner / 4)[partner % 4];
    }
    return partners;
}

fn run(group: vec3u, thread: u32) {
    let row = group.y;
    let quad = group.x * THREADS + thread;
    if row >= row_count() || quad >= INPUT_QUADS {
        return;
    }
    var partners: vec4f;
    if GATED {
        partners = factors[row * INPUT_QUADS + quad];
    }
    if ROPE {
        partners = rope_partners(row, quad * 4);
    }
    finish(load_extras(row, quad * 4), quad * 4, load_input(row, quad), partners);
}
