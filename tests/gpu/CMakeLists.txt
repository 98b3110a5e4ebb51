add_library(test_gpu_support STATIC gpu_support.c)
target_include_directories(test_gpu_support PUBLIC .)
target_link_libraries(test_gpu_support PUBLIC test_support pumice_gpu)

# The test runs under the validation layer where that is installed, and any message of the layer fails it.
function(pumice_validate name)
    set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT
        VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation
        VK_KHRONOS_VALIDATION_VALIDATE_SYNC=true
        VK_KHRONOS_VALIDATION_SYNCVAL_SHADER_ACCESSES_HEURISTIC=true
        VK_KHRONOS_VALIDATION_REPORT_FLAGS=error,warn)
    set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "Validation (Error|Warning)")
endfunction()

# As pumice_test, for a program that includes gpu_support.h. It is validated.
function(pumice_gpu_test name)
    pumice_test(${name} ${ARGN})
    target_link_libraries(test_${name} PRIVATE test_gpu_support)
    set_tests_properties(${name} PROPERTIES ENVIRONMENT XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/tests/cache LABELS gpu)
    pumice_validate(${name})
endfunction()

add_library(test_stand_in STATIC stand_in.c)
target_link_libraries(test_stand_in PUBLIC test_gpu_support)

foreach(subject cache devices faults interop kernels memory profile streams)
    pumice_gpu_test(gpu_${subject} SOURCES ${subject}.c USES test_stand_in)
endforeach()
target_link_libraries(test_gpu_faults PRIVATE test_faults)

if(TARGET pumice_shared)
    pumice_test_program(gpu_endings SOURCES endings.c USES ${CMAKE_DL_LIBS})
    add_dependencies(test_gpu_endings pumice_shared)
endif()
pumice_pytest(gpu_processes test_processes.py gpu)
