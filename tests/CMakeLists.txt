add_library(test_support STATIC support/check.c)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC pumice_base)

# pumice_test_program(NAME SOURCES file... USES target...) builds test_NAME.
function(pumice_test_program name)
    cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;USES")
    add_executable(test_${name} ${test_SOURCES})
    target_link_libraries(test_${name} PRIVATE test_support ${test_USES})
    set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()

# As pumice_test_program, and ctest runs it.
function(pumice_test name)
    pumice_test_program(${name} ${ARGN})
    add_test(NAME ${name} COMMAND test_${name})
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

foreach(folder base wgsl gpu tensor backend checkpoint text llm hub cli)
    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
        add_subdirectory(${folder})
    endif()
endforeach()
