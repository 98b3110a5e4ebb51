// What the plain kernels share.

// The line and the quad that a thread's `load`th load brings. Spare threads repeat the last one.
fn load_place(load: u32, lines: u32, quads: u32, thread: u32) -> vec2u {
    let index = load * THREADS + thread;
    let kept = select(index, min(index, lines * quads - 1), (load + 1) * THREADS > lines * quads);
    return vec2u(kept / quads, kept % quads);
}

// sums + matrix * factors, in the fewest multiply-adds.
fn add_product(sums: vec4f, matrix: mat4x4f, factors: vec4f) -> vec4f {
    return fma(matrix[3], factors.wwww, fma(matrix[2], factors.zzzz,
                                            fma(matrix[1], factors.yyyy, fma(matrix[0], factors.xxxx, sums))));
}

// The bits of the largest magnitude, or of a floor that is safe to divide by. Those of NaN are the largest of all, so it
// ends up in any scale that is made of them.
fn largest_bits(values: vec4f) -> u32 {
    let bits = bitcast<vec4u>(values) & vec4u(0x7fffffff);
    return max(max(max(bits.x, bits.y), max(bits.z, bits.w)), bitcast<u32>(0x1p-100f));
}
