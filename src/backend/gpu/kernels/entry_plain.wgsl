// The entry point on devices without subgroup operations.

// The value of thread `thread ^ mask`. Every thread of the workgroup must call it.
fn exchange_bits(value: u32, thread: u32, mask: u32) -> u32 {
    return exchange_through_memory(value, thread, mask);
}

@compute @workgroup_size(THREADS) @keep_specials
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    run(launch.base + group, thread);
}
