// The arithmetic of matvec_plain.wgsl in f32.

// The ninth quad moves the next team to other banks.
var<workgroup> staged: array<array<vec4f, 9>, TEAMS>;

alias UnitInput = array<vec4f, 8>;

fn share(own: vec4f, thread: u32) -> UnitInput {
    team_barrier();
    staged[thread / 8][thread % 8] = own;
    team_barrier();
    var values: UnitInput;
    @unroll for (var quad = 0u; quad < 8; quad++) {
        values[quad] = staged[thread / 8][quad];
    }
    return values;
}

fn add_line(sum: f32, unit: Unit, values: UnitInput) -> f32 {
    return sum + unit_dot(unit, values);
}
