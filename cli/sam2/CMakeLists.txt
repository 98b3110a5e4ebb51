pumice_commands(CLI_SEGMENT CLI_TRACK CLI_BENCH_SAM2
    SOURCES bench_sam2.c prompts.c sam2_model.c segment.c track.c track_plan.c track_writer.c)
