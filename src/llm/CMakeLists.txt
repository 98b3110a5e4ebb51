pumice_layer(llm
    SOURCES architecture.c forward.c generate.c model.c names.c pages.c rope.c runner.c session.c sizes.c
            tokenizer.c weights.c
            config.c config_rope.c families.c finder.c layer.c metadata.c
    USES pumice_check pumice_checkpoint pumice_text)
target_sources(pumice_llm PRIVATE token_index.c)
target_sources(pumice_llm PRIVATE batch.c generation.c recommended.c schedule.c)
target_link_libraries(pumice_llm PRIVATE dep::xxhash)
target_sources(pumice_llm PRIVATE placement.c)
