// Goes before the other files here, whose test_ functions each become a kernel. Invocations draw seeded values with
// word, int and real, and record results with the put_ functions: integers must match exactly, floats closely.
const INVOCATIONS = 16u;
const ROOM = 512u;

@group(0) @binding(0) var<storage> noise: array<u32>;
@group(0) @binding(1) var<storage, read_write> exact: array<u32>;
@group(0) @binding(2) var<storage, read_write> near: array<f32>;

var<private> me: u32;
var<private> drawn: u32;
var<private> recorded: u32;

fn begin(index: u32) { me = index; }

fn word() -> u32 {
    drawn++;
    return noise[12288 + (me * 256 + drawn) % 4096];
}
fn int() -> i32 { return bitcast<i32>(word()); }
fn flag() -> bool { return (word() & 2) != 0; }
// In [-4, 4], never zero, and with few enough bits that sums and short products are exact.
fn real() -> f32 {
    drawn++;
    return (f32(noise[me * 256 + drawn] & 127) - 63.5) / 16;
}
fn words() -> vec4u { return vec4u(word(), word(), word(), word()); }
fn ints() -> vec4i { return vec4i(words()); }
fn flags() -> vec4<bool> { return vec4(flag(), flag(), flag(), flag()); }
fn reals() -> vec4f { return vec4f(real(), real(), real(), real()); }

fn put(value: u32) {
    exact[me * ROOM + recorded] = value;
    recorded++;
}
fn put_int(value: i32) { put(u32(value)); }
fn put_flag(value: bool) { put(u32(value)); }
fn put_real(value: f32) {
    near[me * ROOM + recorded] = value;
    recorded++;
}
fn put_words(v: vec4u) { put(v.x); put(v.y); put(v.z); put(v.w); }
fn put_ints(v: vec4i) { put_words(vec4u(v)); }
fn put_flags(v: vec4<bool>) { put_words(vec4u(v)); }
fn put_reals(v: vec4f) { put_real(v.x); put_real(v.y); put_real(v.z); put_real(v.w); }
