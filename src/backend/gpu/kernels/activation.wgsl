// The activations, of which a flag chooses one or none.

// x times the normal distribution's Phi(x), whose tail is Abramowitz and Stegun's 7.1.26, good to 1e-7.
fn gelu(x: vec4f) -> vec4f {
    let t = 1 / (1 + 0.2316418882 * abs(x));
    let series = t * (0.127414796 + t * (-0.142248368 + t * (0.7107068705 + t * (-0.7265760135 + t * 0.5307027145))));
    let tail = series * exp(-0.5 * x * x);
    return x * select(tail, 1 - tail, x > vec4f());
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
