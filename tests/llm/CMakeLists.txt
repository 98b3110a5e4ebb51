# Each program runs on the test GPU, and again on the CPU.
foreach(name generate session sizes)
    pumice_test(llm_${name} SOURCES ${name}.c tiny_model.c USES pumice_llm)
    add_test(NAME llm_${name}_cpu COMMAND test_llm_${name})
    set_tests_properties(llm_${name}_cpu PROPERTIES ENVIRONMENT PUMICE_TEST_DEVICE=cpu)
endforeach()
target_link_options(test_llm_generate PRIVATE LINKER:--wrap=calloc,--wrap=realloc)
pumice_test_program(llm_host_locale SOURCES host_locale.c USES pumice_llm)

pumice_pytest(llm_logits test_logits.py)
pumice_pytest(llm_settings test_settings.py)
pumice_pytest(llm_real_model test_real_model.py)
