add_library(test_support STATIC support/check.c)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC pumice_base)

add_library(test_faults OBJECT support/faults.c)
target_link_libraries(test_faults PUBLIC test_support)
target_link_options(test_faults INTERFACE LINKER:--wrap=calloc,--wrap=realloc,--wrap=free)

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

find_program(PUMICE_PYTEST pytest DOC "The pytest of an environment that holds tests/requirements.txt")

function(add_pytest_entry name file selection)
    if(PUMICE_PYTEST)
        add_test(NAME ${name} COMMAND ${PUMICE_PYTEST} -m ${selection} ${file} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    else()
        add_test(NAME ${name} COMMAND sh -c "echo skipped: pytest is not installed; exit 77")
    endif()
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 LABELS "${ARGN}"
                                            ENVIRONMENT PUMICE_BUILD=${PROJECT_BINARY_DIR})
endfunction()

# pumice_pytest(NAME FILES [LABEL...]) has ctest run a list of pytest files, or a folder, as NAME, and its long tests as
# NAME_long. Importing torch takes seconds, so files that need it share a process.
function(pumice_pytest name files)
    list(TRANSFORM files PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
    set(sources ${files})
    if(IS_DIRECTORY "${files}")
        file(GLOB sources ${files}/test_*.py)
    endif()
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
    foreach(source ${sources})
        file(STRINGS ${source} is_all_long REGEX "^pytestmark = pytest\\.mark\\.long$")
        file(STRINGS ${source} long_marks REGEX "mark\\.long|SWEEPS")
        if(NOT is_all_long AND NOT TEST ${name})
            add_pytest_entry(${name} "${files}" "not long" python ${ARGN})
        endif()
        if(long_marks AND NOT TEST ${name}_long)
            add_pytest_entry(${name}_long "${files}" long python long ${ARGN})
        endif()
    endforeach()
endfunction()

pumice_add_folders(base wgsl gpu tensor backend ops checkpoint text llm sam2 circuit hub cli chat serve python install faults devices fuzz threads bench project)
