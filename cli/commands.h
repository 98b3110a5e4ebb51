/* The commands. Each has a file of its own and a row in main.c. */
#pragma once

#include "arguments.h"

extern const cli_command CLI_DEVICES;
extern const cli_command CLI_CHECK;
extern const cli_command CLI_RUN;
extern const cli_command CLI_TOKENIZE;
extern const cli_command CLI_LOGITS;
extern const cli_command CLI_SEGMENT;
extern const cli_command CLI_TRACK;
extern const cli_command CLI_KERNEL;
extern const cli_command CLI_BENCH_LLM;
extern const cli_command CLI_BENCH_SAM2;
extern const cli_command CLI_BENCH_MATMUL;
extern const cli_command CLI_BENCH_ATTENTION;
extern const cli_command CLI_BENCH_DISPATCH;
