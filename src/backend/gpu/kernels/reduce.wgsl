// Reductions over teams: aligned runs of threads whose size is a power of two. Every thread gets the result.

var<workgroup> exchanged: array<f32, THREADS>;

fn exchange_through_memory(value: f32, thread: u32, mask: u32) -> f32 {
    workgroupBarrier();
    exchanged[thread] = value;
    workgroupBarrier();
    return exchanged[thread ^ mask];
}

fn team_sum(value: f32, thread: u32, team_size: u32) -> f32 {
    var sum = value;
    @unroll for (var bit = 0u; bit < firstTrailingBit(team_size); bit++) {
        sum += exchange(sum, thread, 1u << bit);
    }
    return sum;
}

fn team_max(value: f32, thread: u32, team_size: u32) -> f32 {
    var largest = value;
    @unroll for (var bit = 0u; bit < firstTrailingBit(team_size); bit++) {
        largest = max(largest, exchange(largest, thread, 1u << bit));
    }
    return largest;
}
