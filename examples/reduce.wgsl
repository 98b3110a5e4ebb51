// Sums `terms` into one value for each workgroup. Run it again on those, with one workgroup, for the total.
const SIZE = 128u;

@group(0) @binding(0) var<storage, read> terms: array<f32>;
@group(0) @binding(1) var<storage, read_write> sums: array<f32>;

var<workgroup> partial: array<f32, SIZE>;

@compute @workgroup_size(SIZE)
fn main(
    @builtin(local_invocation_index) lane: u32,
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
) {
    var sum = 0.0;
    for (var i = group.x * SIZE + lane; i < arrayLength(&terms); i += groups.x * SIZE) {
        sum += terms[i];
    }
    partial[lane] = sum;
    for (var half = SIZE / 2; half > 0; half /= 2) {
        workgroupBarrier();
        if lane < half {
            partial[lane] += partial[lane + half];
        }
    }
    if lane == 0 {
        sums[group.x] = partial[0];
    }
}
