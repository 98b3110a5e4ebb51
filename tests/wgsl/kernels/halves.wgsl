// Needs: f16
enable f16;

struct Halves { one: f16, three: vec3h, two: vec2<f16>, square: mat2x2h, tall: mat2x3h, list: array<f16, 3> }
@group(1) @binding(0) var<storage, read_write> halves: array<Halves>;
@group(1) @binding(1) var<uniform> gain: vec4h;
var<workgroup> passed: array<f16, INVOCATIONS>;

fn test_half_arithmetic() {
    let a = vec4h(reals()); let b = f16(real());
    put_reals(vec4f(a + b)); put_reals(vec4f(a * 2)); put_real(f32(-b - 0.5h)); put_flags(a < vec4(b));
    put_reals(vec4f(max(a, vec4h()))); put_reals(vec4f(floor(a))); put_int(i32(b * 8)); put_real(f32(f16(word() % 9)));
    put_real(f32(0.1h)); put_real(f32(65504h));
}

fn test_half_layout() {
    let own = halves[me];
    put_real(f32(own.one)); put_reals(vec4f(vec4(own.three, own.list[2]))); put_reals(vec4f(vec4(own.square[1], own.two)));
    put_reals(vec4f(gain)); put_real(mat2x3f(own.tall)[1].z);
    halves[me].list[1] = own.three.y;
    halves[me].tall[0] = own.three;
}

fn test_halves_in_workgroup_memory() {
    passed[me] = f16(real());
    workgroupBarrier();
    put_real(f32(passed[INVOCATIONS - 1 - me]));
}
