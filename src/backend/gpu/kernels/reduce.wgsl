// Reductions over teams: aligned runs of threads whose size is a power of two. Every thread gets the result.

var<workgroup> exchanged: array<u32, THREADS>;

fn exchange_through_memory(value: u32, thread: u32, mask: u32) -> u32 {
    workgroupBarrier();
    exchanged[thread] = value;
    workgroupBarrier();
    return exchanged[thread ^ mask];
}

fn exchange(value: f32, thread: u32, mask: u32) -> f32 {
    return bitcast<f32>(exchange_bits(bitcast<u32>(value), thread, mask));
}

// Drivers unroll only loops whose bounds are constants where they stand, so a team's size cannot be one.
const LEVELS = firstLeadingBit(THREADS);

fn team_sum(value: f32, thread: u32, team_size: u32) -> f32 {
    var sum = value;
    @unroll for (var level = 0u; level < LEVELS; level++) {
        if (1u << level) < team_size {
            sum += exchange(sum, thread, 1u << level);
        }
    }
    return sum;
}

fn team_max(value: f32, thread: u32, team_size: u32) -> f32 {
    var largest = value;
    @unroll for (var level = 0u; level < LEVELS; level++) {
        if (1u << level) < team_size {
            largest = max(largest, exchange(largest, thread, 1u << level));
        }
    }
    return largest;
}
