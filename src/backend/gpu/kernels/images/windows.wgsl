// The ops on a sliding window: PATCHES, MAX_POOL, or else a convolution.

@group(0) @binding(0) var<storage> weights: array<vec4f>;
@group(0) @binding(1) var<storage> biases: array<vec4f>;

const PLACES = SIZE * SIZE;
const OUTPUT_QUADS = (OUTPUTS + 3) / 4;

// Zero in the padding.
fn under_window(pixel: Pixel, place: u32, quad: u32) -> vec4f {
    let at = pixel.at * STRIDE + vec2u(place / SIZE, place % SIZE) - PADDING;
    let is_inside = all(at < launch.view[0]);
    return select(vec4f(), input_at(Pixel(pixel.image, select(vec2u(), at, is_inside)), quad), is_inside);
}

fn patch_at(pixel: Pixel, quad: u32) -> vec4f {
    if COLUMNS % 4 == 0 {
        return under_window(pixel, quad / INPUT_QUADS, quad % INPUT_QUADS);
    }
    var values: vec4f;
    @unroll for (var i = 0u; i < 4; i++) {
        let channel = (quad * 4 + i) % COLUMNS;
        values[i] = under_window(pixel, (quad * 4 + i) / COLUMNS, channel / 4)[channel % 4];
    }
    return values;
}

fn result_at(pixel: Pixel, quad: u32) -> vec4f {
    if PATCHES {
        return patch_at(pixel, quad);
    } else if MAX_POOL {
        var top = under_window(pixel, 0, quad);
        for (var place = 1u; place < PLACES; place++) {
            top = max(top, under_window(pixel, place, quad));
        }
        return top;
    } else {
        var sum = biases[quad];
        @unroll(PLACES * COLUMNS <= 36) for (var place = 0u; place < PLACES; place++) {
            if DEPTHWISE {
                sum += under_window(pixel, place, quad) * weights[place * OUTPUT_QUADS + quad];
            } else {
                @unroll(COLUMNS <= 4) for (var channel = 0u; channel < COLUMNS; channel++) {
                    sum += under_window(pixel, place, channel / 4)[channel % 4] *
                           weights[(place * COLUMNS + channel) * OUTPUT_QUADS + quad];
                }
            }
        }
        return sum;
    }
}
