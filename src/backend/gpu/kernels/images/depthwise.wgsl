// A depthwise convolution of images with several channels; see images.wgsl for their sizes. A thread takes a quad of
// RUN pixels side by side, which share most of their loads.

const THREADS = 128u;
const SPAN = (RUN - 1) * STRIDE + SIZE;

@group(0) @binding(0) var<storage> weights: array<vec4f>;
@group(0) @binding(1) var<storage> biases: array<vec4f>;

fn run(group: vec3u, thread: u32) {
    let size = launch.view[0];
    let result_size = launch.view[1];
    let index = group.x * THREADS + thread;
    let quad = index % INPUT_QUADS;
    let runs = (result_size.y + RUN - 1) / RUN;
    let line = index / INPUT_QUADS / runs;
    let first = index / INPUT_QUADS % runs * RUN;
    if line * result_size.y >= launch.most_rows {
        return;
    }
    var sums: array<vec4f, RUN>;
    for (var down = 0u; down < SIZE; down++) {
        let y = line % result_size.x * STRIDE + down - PADDING;
        let start = (line / result_size.x * size.x + min(y, size.x - 1)) * size.y;
        var pixels: array<vec4f, SPAN>;
        @unroll for (var i = 0u; i < SPAN; i++) {
            let x = first * STRIDE + i - PADDING;
            pixels[i] = select(vec4f(), input[(start + min(x, size.y - 1)) * INPUT_QUADS + quad], y < size.x && x < size.y);
        }
        @unroll for (var across = 0u; across < SIZE; across++) {
            let weight = weights[(down * SIZE + across) * INPUT_QUADS + quad];
            @unroll for (var i = 0u; i < RUN; i++) {
                sums[i] += weight * pixels[i * STRIDE + across];
            }
        }
    }
    @unroll for (var i = 0u; i < RUN; i++) {
        if first + i < result_size.y {
            output[(line * result_size.y + first + i) * INPUT_QUADS + quad] = sums[i] + biases[quad];
        }
    }
}
