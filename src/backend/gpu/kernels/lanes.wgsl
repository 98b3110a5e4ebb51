// Shows which elements each lane holds, by loading a matrix of its own indices as each kind of tile.
enable f16, subgroups, subgroup_matrix;

@group(0) @binding(0) var<storage, read_write> held: array<array<array<u32, MOST_ELEMENTS>, SUBGROUP_SIZE>, 3>;

// Twice the size needed, so that a driver that strays past the tile is seen to.
const COUNT = 2 * TILE * TILE + MOST_ELEMENTS * SUBGROUP_SIZE;
var<workgroup> halves: array<f16, COUNT>;
var<workgroup> floats: array<f32, COUNT>;

alias Left = subgroup_matrix_left<f16, TILE, TILE>;
alias Right = subgroup_matrix_right<f16, TILE, TILE>;
alias Sums = subgroup_matrix_result<f32, TILE, TILE>;

@compute @workgroup_size(SUBGROUP_SIZE)
fn main(@builtin(subgroup_invocation_id) lane: u32) {
    for (var i = lane; i < COUNT; i += SUBGROUP_SIZE) {
        halves[i] = f16(i);
        floats[i] = f32(i);
    }
    workgroupBarrier();
    var left = subgroupMatrixLoad<Left>(&halves, 0, false, TILE);
    var right = subgroupMatrixLoad<Right>(&halves, 0, true, TILE);
    var sums = subgroupMatrixLoad<Sums>(&floats, 0, false, TILE);
    for (var e = 0u; e < min(subgroupMatrixLength<Left>(), MOST_ELEMENTS); e++) {
        held[0][lane][e] = u32(left[e]);
    }
    for (var e = 0u; e < min(subgroupMatrixLength<Right>(), MOST_ELEMENTS); e++) {
        held[1][lane][e] = u32(right[e]);
    }
    for (var e = 0u; e < min(subgroupMatrixLength<Sums>(), MOST_ELEMENTS); e++) {
        held[2][lane][e] = u32(sums[e]);
    }
}
