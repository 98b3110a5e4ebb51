// The built-in functions on values.

fn test_logic() {
    put_flag(all(flags())); put_flag(any(flags())); put_flag(all(flags().xy)); put_flag(any(flags().xyz));
    put(select(word(), word(), flag())); put_reals(select(reals(), reals(), flag()));
    put_ints(select(ints(), ints(), flags())); put_flag(select(flag(), flag(), flag())); put_int(select(1, 2, flag()));
}

fn test_integer_extremes() {
    put(min(word(), word())); put(max(word(), 5)); put_ints(min(ints(), ints())); put_ints(max(ints(), ints()));
    put_words(clamp(words(), words(), words())); put_int(clamp(int(), int(), int())); put_int(clamp(int(), -5, 5));
}

fn test_signs() {
    put_ints(abs(ints())); put_words(abs(words())); put_reals(abs(reals())); put_ints(sign(ints()));
    put_reals(sign(trunc(reals())));
}

fn test_float_extremes() {
    put_reals(min(reals(), reals())); put_real(max(real(), 0)); put_reals(clamp(reals(), vec4(-1.0), vec4(2.0)));
    put_reals(saturate(reals())); put_reals(step(reals(), reals())); put_real(step(1.0, ceil(real())));
}

fn test_rounding() {
    let v = reals(); let halves = floor(v) + 0.5;
    put_reals(floor(v)); put_reals(ceil(v)); put_reals(trunc(v)); put_reals(round(v)); put_reals(round(halves));
    put_reals(fract(v)); put_reals(quantizeToF16(v * 1.25));
}

fn test_interpolation() {
    put_reals(mix(reals(), reals(), reals())); put_reals(mix(reals(), reals(), real())); put_real(mix(1, 3, real()));
    put_reals(smoothstep(vec4(-2.0), vec4(3.0), reals())); put_real(smoothstep(-5, real(), real()));
    put_reals(fma(reals(), reals(), reals()));
}

fn test_powers() {
    let v = abs(reals());
    put_reals(sqrt(v)); put_reals(inverseSqrt(v)); put_reals(pow(v, reals())); put_reals(exp(reals()));
    put_reals(exp2(reals())); put_reals(log(v)); put_reals(log2(v));
}

fn test_trigonometry() {
    let v = reals();
    put_reals(sin(v)); put_reals(cos(v)); put_reals(tan(v / 4)); put_reals(asin(v / 4)); put_reals(acos(v / 4));
    put_reals(atan(v)); put_reals(atan2(v, reals())); put_reals(degrees(v)); put_reals(radians(v));
}

fn test_hyperbolic_functions() {
    let v = reals();
    put_reals(sinh(v)); put_reals(cosh(v)); put_reals(tanh(v)); put_reals(asinh(v)); put_reals(acosh(abs(v) + 1));
    put_reals(atanh(v / 5));
}

fn test_float_parts() {
    let one = modf(real()); let many = modf(reals()); let split = frexp(real()); var splits = frexp(reals());
    put_real(one.fract); put_real(one.whole); put_reals(many.fract); put_reals(many.whole);
    put_real(split.fract); put_int(split.exp); put_reals(splits.fract); put_ints(splits.exp);
    put_real(ldexp(real(), int() % 8)); put_reals(ldexp(reals(), ints() % 8));
}

fn test_dot_products() {
    put_real(dot(reals(), reals())); put_int(dot(ints(), ints())); put(dot(words().xy, words().zw));
    put(dot(words().xyz, vec3(1, 2, 3))); put_int(dot4I8Packed(word(), word())); put(dot4U8Packed(word(), word()));
}

fn test_lengths() {
    put_real(length(reals())); put_real(length(real())); put_real(distance(reals().xy, reals().xy));
    put_real(distance(real(), real())); put_reals(normalize(reals())); put_reals(cross(reals().xyz, reals().xyz).xyzx);
}

fn test_optics() {
    let normal = normalize(reals()); let ray = normalize(reals());
    put_reals(faceForward(normal, ray, reals())); put_reals(reflect(ray, normal)); put_reals(refract(ray, normal, 0.5));
    put_reals(refract(ray, normal, 3));
}

fn test_determinants() {
    let m = mat4x4(reals(), reals(), reals(), reals());
    put_real(determinant(m)); put_real(determinant(mat3x3(m[0].xyz, m[1].xyz, m[2].xyz)));
    put_real(determinant(mat2x2(m[0].xy, m[1].xy))); put_reals(transpose(m)[2]);
}

fn test_bit_counts() {
    let u = words(); let i = ints();
    put_words(countOneBits(u)); put_words(countLeadingZeros(u)); put_words(countTrailingZeros(u));
    put_words(firstLeadingBit(u)); put_words(firstTrailingBit(u)); put_words(reverseBits(u));
    put_ints(countOneBits(i)); put_ints(countLeadingZeros(i)); put_ints(countTrailingZeros(i));
    put_ints(firstLeadingBit(i)); put_ints(firstTrailingBit(i)); put_int(reverseBits(i.x));
}

fn test_bit_fields() {
    for (var i = 0; i < 8; i++) {
        let offset = word() % 40; let count = word() % 40;
        put(extractBits(word(), offset, count)); put_ints(extractBits(ints(), offset, count));
        put(insertBits(word(), word(), offset, count)); put_ints(insertBits(ints(), ints(), offset, count));
    }
    put(extractBits(word(), 4, 8)); put_int(extractBits(int(), 0, 32));
}

fn test_packing_floats() {
    let v = reals() / 3.1;
    put(pack4x8unorm(v)); put(pack4x8snorm(v)); put(pack2x16unorm(v.xy)); put(pack2x16snorm(v.zw));
    put(pack2x16float(reals().xy));
}

fn test_unpacking_floats() {
    put_reals(unpack4x8unorm(word())); put_reals(unpack4x8snorm(word()));
    put_reals(vec4(unpack2x16unorm(word()), unpack2x16snorm(word())));
    put_reals(unpack2x16float(word() & 0xbfffbfff).xyxy);
}

fn test_packing_integers() {
    put(pack4xU8(words())); put(pack4xI8(ints())); put(pack4xU8Clamp(words())); put(pack4xI8Clamp(ints()));
    put_words(unpack4xU8(word())); put_ints(unpack4xI8(word()));
}

fn test_shadowed_builtins() {
    let min = word(); let max = 3u; let dot = real(); let T = 2.0; let a = 1.0;
    put(clamp(min, max, 100u)); put_reals(reflect(reals(), vec4(dot, T, a, 0)));
}
