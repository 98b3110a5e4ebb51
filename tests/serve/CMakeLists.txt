set(command ${PROJECT_SOURCE_DIR}/cli)
pumice_test_program(serve_driver
    SOURCES driver.c ${command}/serve/buffer.c ${command}/serve/dialect.c ${command}/serve/parser.c
    USES pumice_llm test_faults)
target_include_directories(test_serve_driver PRIVATE ${command})

pumice_pytest(serve_grammar test_grammar.py)
pumice_pytest(serve_parser test_parser.py)
if(PUMICE_SERVER)
    pumice_pytest(serve_completions test_completions.py)
    pumice_pytest(serve_tools test_tools.py)
    pumice_pytest(serve_guards test_guards.py)
    pumice_pytest(serve_load test_load.py)
endif()
