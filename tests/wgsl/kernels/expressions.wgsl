// Literals, operators, conversions, constructors and constant expressions.

fn test_literals() {
    put(0xFFFFFFFFu); put(0X1f); put(4294967295); put_int(-2147483648); put_int(0x7fffffffi); put(0);
    put_real(1.); put_real(.5); put_real(1e2); put_real(1.5e-2f); put_real(12f); put_real(0f); put_real(00.25);
    put_real(0x1p4); put_real(0x1.8p-1f); put_real(0x.8); put_real(0xa.fp+2); put_real(1E+1);
    put(bitcast<u32>(0.1)); put(bitcast<u32>(3.4028234e38f)); put_flag(true); put_flag(false);
}

fn test_comments_and_names() {
    /* one /* nested */ comment */ let größe = word(); // to the end of the line
    let _a1 = größe /**/ + 1; let 数 = _a1 * 2;
    put(数);;
}

fn test_unsigned_arithmetic() {
    let a = word(); let b = word();
    put(a + b); put(a - b); put(a * b); put(a / b); put(a % b); put(a / 7); put(a % 10u); put(~a);
}

fn test_signed_arithmetic() {
    for (var i = 0; i < 16; i++) {
        let a = int(); let b = int();
        put_int(a + b); put_int(a - b); put_int(a * b); put_int(a / b); put_int(a % b); put_int(-a);
        put_int(a / -3); put_int(a % 5); put_int(a % -5); put_int(~a);
    }
}

fn test_float_arithmetic() {
    let a = real(); let b = real();
    put_real(a + b); put_real(a - b); put_real(a * b); put_real(a / b); put_real(a % 0.75); put_real(-a);
    put_reals(reals() % vec4f(0.5, -0.5, 2, -2));
}

fn test_vector_arithmetic() {
    let u = words(); let i = ints(); let f = reals();
    put_words(u + words()); put_words(u / words()); put_words(u % words()); put_ints(i / ints()); put_ints(i % ints());
    put_ints(-i * ints()); put_reals(f * reals() - f / reals());
}

fn test_vectors_with_scalars() {
    let u = words(); let i = ints(); let f = reals();
    put_words(u * word() + 1); put_words(word() / u); put_ints(i % int()); put_ints(3 - i); put_reals(2 * f - real());
    put_reals(1 / f); put_words(u % 3);
}

fn test_bitwise_operators() {
    let a = word(); let b = ints();
    put(a & word()); put(a | word()); put(a ^ word()); put_ints((b & ints()) ^ (~b | ints()));
    put_flag(flag() & flag()); put_flag(flag() | flag()); put_flags(!flags() & flags());
}

fn test_shifts() {
    let places = word() % 32;
    put(word() << places); put(word() >> places); put_int(int() << places); put_int(int() >> places);
    put_words(words() << vec4u(0, 1, 30, 31)); put_ints(ints() >> (words() % 32)); put_int(1 << places);
}

fn test_comparisons() {
    let a = word(); let b = word(); let c = int(); let d = int(); let e = floor(real()); let f = floor(real());
    put_flags(vec4((a < b), a <= b, (a > b), a >= b)); put_flags(vec4((c < d), c <= d, (c > d), c >= d));
    put_flags(vec4((e < f), e <= f, (e > f), e >= f)); put_flags(vec4(a == b, c != d, e == f, e != f));
    put_flags(ints() < ints()); put_flags(reals() >= reals()); put_flags(flags() == flags()); put_flag(flag() != flag());
}

fn noted(value: bool, mark: u32) -> bool {
    put(mark);
    return value;
}

fn test_short_circuits() {
    let a = flag(); let b = flag(); let c = flag();
    put_flag(noted(a, 1) && noted(b, 2)); put_flag(noted(a, 3) || noted(b, 4));
    put_flag((noted(a, 5) && noted(b, 6)) || noted(c, 7)); put_flag(noted(a, 8) && (noted(b, 9) || !noted(c, 10)));
    put_flag(noted(a, 11) && false); put_flag(noted(b, 12) || true); put_flag(noted(c, 13) && true);
}

fn test_precedence() {
    let a = word() % 100; let b = word() % 100; let c = word() % 7 + 1;
    put(a + b * c - a / c % 3); put(a - b - c); put(a / c / 2); put_flag(a + 1 < b * 2 && b > c || a == 3);
    put(a & b | c ^ a); put(a << c + 1); put_int(- -i32(a)); put(~a + 1);
}

fn test_templates_and_comparisons() {
    let a = word() % 8; let b = word() % 8;
    var nested: array<vec2<u32>,2>= array<vec2<u32>, 2>(vec2(a, b), vec2(b, a));
    put_flag(a < b || b > a); put(nested[u32(a < b)].x >> 1); put(array<u32, (8 >> 1)>(1, 2, 3, 4)[a % 4]);
    put_flag(a<b); put(select(1u, 2u, (a < b) != (b > 3)));
}

fn test_scalar_conversions() {
    let u = word(); let i = int(); let f = real() * 100; let b = flag();
    put_int(i32(u)); put(u32(i)); put_real(f32(u)); put_real(f32(i)); put_int(i32(f)); put(u32(abs(f)));
    put_flag(bool(u)); put_flag(bool(i)); put_flag(bool(trunc(f / 200))); put_int(i32(b)); put_real(f32(b));
    put(u32(u)); put_flag(bool(b));
}

fn test_vector_conversions() {
    put_reals(vec4f(ints())); put_ints(vec4i(reals() * 9)); put_flags(vec4<bool>(words())); put_reals(vec4f(flags()));
    put_words(vec4(words())); put_ints(vec4<i32>(flags()));
}

fn test_saturating_conversions() {
    let f = reals() * 2e9;
    put_ints(vec4i(f)); put_words(vec4u(f)); put_int(i32(f.x * 1e20)); put(u32(f.y * 1e20));
}

fn test_bitcasts() {
    put(bitcast<u32>(real())); put_int(bitcast<i32>(word())); put_real(bitcast<f32>(0x40000000u | (word() >> 9)));
    put_ints(bitcast<vec4i>(reals())); put_words(bitcast<vec4<u32>>(words()));
}

fn test_vector_constructors() {
    let a = word(); let v = words();
    put_words(vec4u(a)); put_words(vec4(v.xy, a, 1)); put_words(vec4(1, v.zw, a)); put_words(vec4(v.xyz, 9));
    put_words(vec4(a, v.yzw)); put_words(vec4(v.wx, v.yz)); put_words(vec4u()); put_words(vec4(vec3(v.xy, a), a));
    put_reals(vec4(1, 2.5, real(), 3));
}

fn test_swizzles() {
    var v = reals();
    put_reals(v.wzyx); put_reals(v.rrba); put_reals(v.xy.yxyx); put_real(v.zyx.y); put_real(v.b);
    v.y = 7; v[2] += 1; v.a *= 2;
    put_reals(v); put_real(v[word() % 4]); put_real(reals()[word() % 4]); put_real(v.wzy[word() % 3]);
}

struct Inner { a: vec2i, b: array<f32, 2> }
struct Outer { inner: Inner, on: bool, list: array<Inner, 2> }

fn test_composite_constructors() {
    let inner = Inner(ints().xy, array(real(), 2));
    let outer = Outer(inner, flag(), array<Inner, 2>(Inner(), inner));
    put_int(outer.inner.a.y); put_flag(outer.on); put_real(outer.list[1].b[0]); put_real(outer.list[0].b[1]);
    put_flag(Outer().on); put(array<u32, 300>()[word() % 300]); put_real(outer.list[word() % 2].b[word() % 2]);
}

const LATER = EARLIER * 2 + 1;
const EARLIER = 20;
const HALF = 1 / 2.0;
const WIDE = 0x100000000 * 3 / 0x80000000;
const PRIMES = array(2, 3, 5, 7, 11);
const CORNERS = array(vec2(0, 1), vec2(2.5, 3));
const BOXED = Inner(vec2(LATER, -1), array(HALF, 4));
const_assert LATER == 41;
alias Count = u32;
alias Counts = array<Count, LATER / 10>;

fn test_abstract_constants() {
    put(LATER); put_int(LATER); put_real(LATER); put_real(HALF); put(WIDE); put_int(-7 / 2); put_int(-7 % 2);
    put_real(7 / 2); put_real(7.5 % 2); put_reals(vec4(1, 2, 3, 4) * HALF); put(1 << 31); put_int(-8 >> 1);
    const local = max(LATER, 50) - min(3, 4);
    const_assert local == 47;
    put(local * word());
}

fn test_constant_tables() {
    put_int(PRIMES[word() % 5]); put(PRIMES[3]); put_real(CORNERS[word() % 2][word() % 2]); put_int(BOXED.a.x);
    put_real(BOXED.b[word() % 2]); put_int(vec3(4, 5, 6)[word() % 3]);
}

fn test_aliases() {
    var counts = Counts(1, 2, 3, Count(real() + 4));
    counts[word() % 4] += 10;
    put_words(vec4<Count>(counts[0], counts[1], counts[2], counts[3]));
}

fn put_matrix(m: mat4x4f) {
    for (var i = 0; i < 4; i++) { put_reals(m[i]); }
}
fn matrix() -> mat4x4f { return mat4x4(reals(), reals(), reals(), reals()); }

fn test_matrix_constructors() {
    let v = reals();
    let a = mat2x3f(v.x, v.y, v.z, 1, 2, 3); let b = mat3x2(v.xy, v.zw, vec2(5, 6)); let c = mat2x2(1, 2, 3, 4);
    put_reals(vec4(a[0], a[1].z)); put_reals(vec4(b[1], b[2])); put_reals(vec4(c[0], c[1])); put_matrix(mat4x4f());
    put_real(b[word() % 3][word() % 2]); put_matrix(mat4x4<f32>(matrix()));
}

fn test_matrix_arithmetic() {
    let a = matrix(); var b = matrix();
    put_matrix(a + b); put_matrix(a - b); put_matrix(a * b); put_matrix(a * 2); put_matrix(real() * a);
    put_reals(a * reals()); put_reals(reals() * a);
    b *= a; b[1] = reals(); b[2][3] = 5; b[word() % 4].x = 9;
    put_matrix(b);
}

fn test_oblong_matrices() {
    let a = mat2x4(reals(), reals()); let b = mat4x2(reals().xy, reals().xy, reals().xy, reals().xy);
    put_matrix(a * b); put_reals(vec4((b * a)[0], (b * a)[1])); put_reals(a * reals().xy); put_reals(reals().xy * b);
    put_reals(transpose(b)[1]);
}
