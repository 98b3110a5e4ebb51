pumice_commands(CLI_RUN CLI_TOKENIZE CLI_LOGITS CLI_BENCH_LLM SOURCES bench_llm.c logits.c run.c tokenize.c)
pumice_commands(CLI_PERPLEXITY SOURCES perplexity.c)
pumice_commands(CLI_MEMORY SOURCES memory.c)
