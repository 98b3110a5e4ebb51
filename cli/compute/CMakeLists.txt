pumice_commands(CLI_KERNEL CLI_CHECK CLI_BENCH_MATMUL CLI_BENCH_ATTENTION CLI_BENCH_DISPATCH
    SOURCES bench_attention.c bench_dispatch.c bench_graph.c bench_matmul.c check.c compute.c kernel.c)
pumice_embed(pumice bench_dispatch.wgsl)
