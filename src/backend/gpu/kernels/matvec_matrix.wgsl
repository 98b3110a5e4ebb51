// The sums of matvec.wgsl on the matrix units, which spare the lanes a multiply-add for each weight. A subgroup is a
// slice, and loads AHEAD sweeps at once.
//
// Each lane reads one quad of the input in a sweep, and puts it in its own column of the right operand in the one step
// that meets it. So no lane needs another's input, and a row's sum is the sum of its columns.

const THREADS = SPLIT * SUBGROUP_SIZE;
const_assert LINE_SPAN == 8 && SUBGROUP_SIZE == LINE_SPAN * SHARES;

fn spread_input(packed: vec2u, step: u32, thread: u32) -> Right {
    var tile = Right();
    @unroll for (var element = 0u; element < RUN; element += 2) {
        let weight = step * RUN + element;
        let pair = bitcast<vec2<f16>>(select(0, packed[weight / 2 % 2], weight / 4 == first_line_of(thread)));
        tile[element] = pair.x;
        tile[element + 1] = pair.y;
    }
    return tile;
}

fn accumulate(first_tile: u32, thread: u32) {
    let slice = thread / SUBGROUP_SIZE;
    var sums: array<f32, TILES * LINES>;
    var squares = 0.0;
    @no_unroll for (var first = slice * AHEAD; first < SWEEPS; first += SPLIT * AHEAD) {
        var weights: array<array<TileUnits, TILES>, AHEAD>;
        var values: array<vec4f, AHEAD>;
        var largest = 0.0;
        @unroll for (var i = 0u; i < AHEAD; i++) {
            @unroll for (var tile = 0u; tile < TILES; tile++) {
                weights[i][tile] = load_tile(first_tile, tile, first + i, thread);
            }
        }
        @unroll for (var i = 0u; i < AHEAD; i++) {
            let quad = ((first + i) * SHARES + share_of(thread)) * 8 + first_line_of(thread);
            let raw = load_input(batch_row(0), quad);
            values[i] = with_gain(raw, quad);
            squares += dot(raw, raw);
            largest = max(largest, largest_magnitude(values[i]));
        }
        let scales = narrowing_scales(bitcast<f32>(subgroupMax(bitcast<u32>(largest))));

        var products: array<Sums, TILES>;
        @unroll for (var i = 0u; i < AHEAD; i++) {
            let packed = vec2u(pack2x16float(values[i].xy * scales.x), pack2x16float(values[i].zw * scales.x));
            @unroll for (var step = 0u; step < 32 / RUN; step++) {
                let right = spread_input(packed, step, thread);
                @unroll for (var tile = 0u; tile < TILES; tile++) {
                    let left = decode_tile(weights[i][tile], step);
                    products[tile] = subgroupMatrixMultiplyAccumulate(left, right, products[tile]);
                }
            }
        }
        @unroll for (var tile = 0u; tile < TILES; tile++) {
            @unroll for (var element = 0u; element < LINES * RUN; element++) {
                sums[tile * LINES + element / RUN] += products[tile][element] * scales.y;
            }
        }
    }
    @unroll for (var i = 0u; i < TILES * LINES; i++) {
        let sum = line_sum(sums[i]);
        if share_of(thread) == 0 {
            partial[slice][i * LINE_SPAN + first_line_of(thread)] = sum;
        }
    }
    if NORM {
        let sum = subgroupAdd(squares);
        if thread % SUBGROUP_SIZE == 0 {
            partial[slice][PLACES] = sum;
        }
    }
}
