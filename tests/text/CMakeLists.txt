pumice_test(text_sampler SOURCES sampler.c USES pumice_text)
pumice_test(text_tokenizer SOURCES tokenizer.c USES pumice_text)
target_link_options(test_text_tokenizer PRIVATE LINKER:--wrap=calloc,--wrap=realloc)

pumice_test_program(text_driver SOURCES driver.c USES pumice_llm)
pumice_pytest(text_ids test_tokenizer.py)
pumice_pytest(text_jinja test_jinja.py)
pumice_pytest(text_chat test_chat.py)
pumice_pytest(text_real_tokenizers test_real_tokenizers.py)
pumice_pytest(text_real_templates test_real_templates.py)
pumice_test(text_stop SOURCES stop.c USES pumice_text)

pumice_fuzz_target(text_fuzz fuzz.c pumice_text)
