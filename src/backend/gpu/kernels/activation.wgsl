// The activations, of which a flag chooses one or none.

// x times the normal distribution's Phi(x). The polynomial is fitted to log2 of Phi(-a), so that Phi is good to 3e-8
// before rounding, and it falls for ever.
fn gelu(x: vec4f) -> vec4f {
    let a = abs(x);
    let high = 0.00716736295 + a * (-0.000221233819 + a * (-0.000149755345 + a * (3.14536066e-5 - a * 2.155671e-6)));
    let tail = exp2(-1 + a * (-1.15110698 + a * (-0.459189003 + a * (-0.0525624066 + a * high))));
    return max(x, vec4f()) - a * tail;
}

fn times_sigmoid(factor: vec4f, x: vec4f) -> vec4f {
    return select(factor / (1 + exp(min(-x, vec4f(80)))), vec4f(), x < vec4f(-80));
}

// Drivers' own may lose small values, or overflow. Near 0, where the exponentials would cancel, this is its series.
fn hyperbolic_tangent(x: vec4f) -> vec4f {
    let square = x * x;
    let series = 1 + square * (-1.0 / 3 + square * (2.0 / 15 - square * (17.0 / 315)));
    return select(2 / (1 + exp(-2 * x)) - 1, x * series, square < vec4f(0.04));
}

fn activate(x: vec4f) -> vec4f {
    if SILU {
        return times_sigmoid(x, x);
    } else if GELU_TANH {
        return times_sigmoid(x, x * (1.5957691216 + 0.0713548163 * x * x));
    } else if TANH {
        return hyperbolic_tangent(x);
    } else if RELU {
        return select(x, vec4f(), x < vec4f());
    } else if GELU {
        return gelu(x);
    } else if SIGMOID {
        return 1 / (1 + exp(select(-x, vec4f(80), x < vec4f(-80)))); // `min` would drop a NaN
    } else if STEP {
        return vec4f(x > vec4f());
    } else if ROUND_BF16 {
        let bits = bitcast<vec4u>(x);
        let rounded = (bits + 0x7fff + ((bits >> vec4u(16)) & vec4u(1))) & vec4u(0xffff0000);
        return bitcast<vec4f>(select(rounded, bits, (bits << vec4u(1)) > vec4u(0xff000000))); // NaN stays
    }
    return x;
}
