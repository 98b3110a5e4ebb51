// Needs: i64 f64 atomic_i64 atomic_f32
// What wgpu adds to the standard: 64-bit types, and atomics of those and of f32.

struct Wide { narrow: u32, wide: u64, three: vec3<i64>, double: f64 }
struct Sums { wide: array<atomic<u64>, 16>, signed: atomic<i64>, floats: array<atomic<f32>, 16> }
@group(1) @binding(0) var<storage, read_write> wides: array<Wide>;
@group(1) @binding(1) var<storage, read_write> sums: Sums;

fn long() -> u64 { return (u64(word()) << 32) | u64(word()); }
fn put_long(value: u64) { put(u32(value)); put(u32(value >> 32)); }

fn test_wide_integers() {
    let a = long(); let b = long(); let c = i64(long()); let d = i64(int());
    put_long(a + b); put_long(a * b); put_long(a / b); put_long(a % b); put_long(~a ^ b); put_long(a << (word() % 64));
    put_long(u64(c / d)); put_long(u64(c % d)); put_long(u64(-c >> 40)); put_flag(c < d); put_long(min(a, b));
    put_long(u64(abs(d))); put_long(0xfffffffffffffffflu); put_long(u64(-5li)); put_long(a + 0x100000000);
}

fn test_wide_conversions() {
    put_long(u64(word())); put_long(u64(i64(int()))); put_int(i32(long())); put_real(f32(long()));
    put_long(u64(i64(real() * 1e12))); put_flag(bool(long())); put_real(f32(f64(int()))); put_int(i32(f64(real()) * 9));
}

fn test_doubles() {
    let a = f64(real()) + 1e-12lf; let v = vec2<f64>(reals().xy);
    put_long(bitcast<u64>(a)); put_real(f32(a * a / 3)); put_real(f32(sqrt(abs(a)))); put_real(f32(dot(v, v)));
    put_real(f32(floor(max(a, v.x))));
}

fn test_wide_layout() {
    let own = wides[me];
    put_long(own.wide); put_long(u64(own.three.z)); put(own.narrow);
    wides[me].double = f64(real());
    wides[me].three.y = -1;
}

fn test_wide_atomics() {
    put_long(atomicAdd(&sums.wide[me], long())); put_long(atomicMax(&sums.wide[me], long()));
    atomicMin(&sums.signed, i64(long()));
}

fn test_float_atomics() {
    let own = &sums.floats[me];
    atomicStore(own, real());
    put_real(atomicAdd(own, real())); put_real(atomicSub(own, 0.5)); put_real(atomicExchange(own, 2.0));
    put_real(atomicLoad(own));
}
