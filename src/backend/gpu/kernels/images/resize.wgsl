// Bilinear resizing, of images or, where SAMPLE_BYTES is not 0, of a picture that starts at byte `first` and has lines
// `count` bytes apart.

@group(0) @binding(2) var<storage> picture: array<u32>;

fn sample_at(offset: u32) -> f32 {
    let word = picture[offset / 4];
    if SAMPLE_BYTES == 4 {
        return bitcast<f32>(word);
    }
    const LARGEST = select(0xffu, 0xffffu, SAMPLE_BYTES == 2);
    return f32((word >> (offset % 4 * 8)) & LARGEST) / f32(LARGEST);
}

fn source_at(pixel: Pixel, quad: u32) -> vec4f {
    if SAMPLE_BYTES == 0 {
        return input_at(pixel, quad);
    } else {
        let start = launch.first + pixel.at.x * launch.count + pixel.at.y * (SAMPLES * SAMPLE_BYTES);
        let colour = vec4f(sample_at(start), sample_at(start + SAMPLE_BYTES), sample_at(start + 2 * SAMPLE_BYTES), 0);
        return select(colour, colour.zyxw, BLUE_FIRST);
    }
}

fn result_at(pixel: Pixel, quad: u32) -> vec4f {
    let scale = vec2f(launch.factor, launch.scale);
    let centre = (vec2f(pixel.at) + 0.5) * scale;
    let reach = select(vec2f(1), max(scale, vec2f(1)), ANTIALIAS);
    let first = vec2u(max(centre - reach + 0.5, vec2f()));
    let end = min(vec2u(centre + reach + 0.5), launch.view[0]);
    var sum = vec4f();
    var total = 0.0;
    for (var down = first.x; down < end.x; down++) {
        for (var across = first.y; across < end.y; across++) {
            let tent = max(1 - abs(vec2f(vec2u(down, across)) + 0.5 - centre) / reach, vec2f());
            sum += tent.x * tent.y * source_at(Pixel(pixel.image, vec2u(down, across)), quad);
            total += tent.x * tent.y;
        }
    }
    return sum / total;
}
