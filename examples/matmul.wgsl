// c[M, N] = a[M, K] . b[K, N] on the matrix units, with f16 operands and f32 sums. All three are row-major.
//
// Each workgroup is one subgroup, and computes 2 x 2 tiles. So M and N are multiples of 2 * TILE, and K of TILE.
// TILE and SUBGROUP_SIZE suit NVIDIA's cards; `pumice devices` lists those of others. For 512 x 512 matrices:
//
//     pumice kernel examples/matmul.wgsl --set N=512 --set K=512 --groups 16,16 \
//         --bind 0:0=a.npy --bind 0:1=b.npy --zeros 0:2=f32:512,512 --save 0:2=c.npy
enable f16, subgroup_matrix;

const TILE = 16u;
override N: u32;
override K: u32;
override SUBGROUP_SIZE: u32 = 32;

@group(0) @binding(0) var<storage, read> a: array<f16>;
@group(0) @binding(1) var<storage, read> b: array<f16>;
@group(0) @binding(2) var<storage, read_write> c: array<f32>;

alias Left = subgroup_matrix_left<f16, TILE, TILE>;
alias Right = subgroup_matrix_right<f16, TILE, TILE>;
alias Sums = subgroup_matrix_result<f32, TILE, TILE>;

@compute @workgroup_size(SUBGROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u) {
    let row = group.y * 2 * TILE;
    let column = group.x * 2 * TILE;
    var sums: array<Sums, 4>;
    for (var k = 0u; k < K; k += TILE) {
        let upper = subgroupMatrixLoad<Left>(&a, row * K + k, false, K);
        let lower = subgroupMatrixLoad<Left>(&a, (row + TILE) * K + k, false, K);
        for (var side = 0u; side < 2; side++) {
            let right = subgroupMatrixLoad<Right>(&b, k * N + column + side * TILE, false, N);
            sums[side] = subgroupMatrixMultiplyAccumulate(upper, right, sums[side]);
            sums[side + 2] = subgroupMatrixMultiplyAccumulate(lower, right, sums[side + 2]);
        }
    }
    for (var tile = 0u; tile < 4; tile++) {
        subgroupMatrixStore(&c, (row + tile / 2 * TILE) * N + column + tile % 2 * TILE, sums[tile], false, N);
    }
}
