// The entry point on devices with subgroups. Each subgroup is a run of SUBGROUP_SIZE consecutive threads.
enable subgroups;

// The value of thread `thread ^ mask`. Every thread of the workgroup must call it.
fn exchange_bits(value: u32, thread: u32, mask: u32) -> u32 {
    if mask < SUBGROUP_SIZE {
        return subgroupShuffleXor(value, mask);
    }
    return exchange_through_memory(value, thread, mask);
}

@compute @workgroup_size(THREADS) @keep_specials
fn main(@builtin(workgroup_id) group: vec3u, @builtin(subgroup_id) subgroup: u32,
        @builtin(subgroup_invocation_id) lane: u32) {
    run(launch.base + group, subgroup * SUBGROUP_SIZE + lane % SUBGROUP_SIZE);
}
