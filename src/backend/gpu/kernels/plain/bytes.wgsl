// The arithmetic of gemm_plain.wgsl in packed bytes, on the input that narrow_bytes.wgsl leaves. The sum over the weights
// that share a scale is an exact integer.

@group(0) @binding(2) var<storage> input_bytes: array<vec4u>;

const STEPS = UNITS;
const STEP_QUADS = 3u;

fn source_row(row: u32) -> u32 {
    return batch_row(row);
}

fn fetch_input(source: u32, quad: u32) -> vec4u {
    return input_bytes[source * (STEPS * STEP_QUADS) + min(quad, STEPS * STEP_QUADS - 1)];
}

// The four lines of a step.
struct Decoded {
    words: array<vec4u, 8>,
    scales: array<vec4f, SCALES_IN_UNIT>,
    leasts: array<vec4f, SCALES_IN_UNIT>,
}

fn decode(lines: Lines) -> Decoded {
    var decoded: Decoded;
    @unroll for (var line = 0u; line < 4; line++) {
        @unroll for (var word = 0u; word < 8; word++) {
            decoded.words[word][line] = unit_bytes(lines[line], word);
        }
        @unroll for (var group = 0u; group < SCALES_IN_UNIT; group++) {
            let both = pair_scale(lines[line], group * 8);
            decoded.scales[group][line] = both.x / BYTE_FACTOR;
            decoded.leasts[group][line] = both.y;
        }
    }
    return decoded;
}

fn multiply_row(sums: vec4f, weights: Decoded, start: u32, row: u32) -> vec4f {
    let words = array(staged_input(start, row, 0), staged_input(start, row, 1));
    let measures = bitcast<vec4f>(staged_input(start, row, 2));
    var scaled: vec4f;
    var result = sums;
    @unroll for (var group = 0u; group < SCALES_IN_UNIT; group++) {
        var dots = vec4i();
        @unroll for (var i = 0u; i < 4 * GROUP_WORDS; i++) {
            let word = group * GROUP_WORDS + i / 4;
            dots[i % 4] += dot4I8Packed(weights.words[word][i % 4], words[word / 4][word % 4]);
        }
        scaled = select(fma(vec4f(dots), weights.scales[group], scaled), vec4f(dots) * weights.scales[group], group == 0);
        if HAS_LEAST != 0 {
            result = fma(weights.leasts[group], vec4f(-measures[SCALES_IN_UNIT + group]), result);
        }
    }
    return fma(scaled, measures.xxxx, result);
}

fn multiply_step(sums: ptr<function, Sums>, lines: Lines, start: u32) {
    let weights = decode(lines);
    @unroll for (var row = 0u; row < ROWS; row++) {
        (*sums)[row] = multiply_row((*sums)[row], weights, start, row);
    }
}
