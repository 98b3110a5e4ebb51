add_compile_definitions(_POSIX_C_SOURCE=200809L)
foreach(name containers half locale pool status system)
    pumice_test(base_${name} SOURCES ${name}.c USES test_faults)
endforeach()

# Few machines have a locale with a decimal comma installed, so the test gets its own.
if(NOT EXISTS ${CMAKE_CURRENT_BINARY_DIR}/de_DE)
    execute_process(COMMAND localedef -i de_DE -f ISO-8859-1 ${CMAKE_CURRENT_BINARY_DIR}/de_DE OUTPUT_QUIET ERROR_QUIET)
endif()
set_tests_properties(base_locale PROPERTIES ENVIRONMENT LOCPATH=${CMAKE_CURRENT_BINARY_DIR})
