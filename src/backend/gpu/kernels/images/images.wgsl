// What the image ops share. Input pixels have COLUMNS channels, and the result's have OUTPUTS; view[0] and view[1] are
// their images' heights and widths. A thread takes a quad of the result, which an op defines as `result_at`.

const THREADS = 128u;

struct Pixel {
    image: u32,
    at: vec2u, // down, across
}

// With one channel, only the first component counts.
fn input_at(pixel: Pixel, quad: u32) -> vec4f {
    let size = launch.view[0];
    let line = pixel.image * size.x + pixel.at.x;
    if COLUMNS == 1 {
        return vec4f(input[line * ((size.y + 3) / 4) + pixel.at.y / 4][pixel.at.y % 4]);
    }
    return input[(line * size.y + pixel.at.y) * INPUT_QUADS + quad];
}

fn run(group: vec3u, thread: u32) {
    let size = launch.view[1];
    let index = group.x * THREADS + thread;
    let pitch = select((OUTPUTS + 3) / 4, launch.pitch, OUTPUTS == 1);
    let row = index / pitch;
    if row >= launch.most_rows {
        return;
    }
    var result: vec4f;
    if OUTPUTS == 1 {
        @unroll for (var i = 0u; i < 4; i++) {
            let across = min(index % pitch * 4 + i, size.y - 1);
            result[i] = result_at(Pixel(row / size.x, vec2u(row % size.x, across)), 0).x;
        }
    } else {
        result = result_at(Pixel(row / size.y / size.x, vec2u(row / size.y % size.x, row % size.y)), index % pitch);
    }
    output[index] = result;
}
