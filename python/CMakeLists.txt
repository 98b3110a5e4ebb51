# The compiled parts of the Python package: one library, and cffi's declarations of it, read from the public headers.
# pip builds them. So does a build with tests, whose python/ folder can then go on PYTHONPATH.
if(SKBUILD)
    find_package(Python REQUIRED COMPONENTS Interpreter)
    set(python ${Python_EXECUTABLE})
elseif(PUMICE_TESTS AND PUMICE_PYTEST AND NOT PUMICE_STATIC_DEPENDENCIES AND NOT PUMICE_SANITIZE)
    cmake_path(REPLACE_FILENAME PUMICE_PYTEST python OUTPUT_VARIABLE python)
else()
    return()
endif()
set(package ${CMAKE_CURRENT_BINARY_DIR}/pumice)

set(objects ${PUMICE_LAYERS} pumice_hub)
list(TRANSFORM objects REPLACE "(.+)" "$<TARGET_OBJECTS:\\1>")
add_library(pumice_python MODULE ${objects})
target_link_libraries(pumice_python PRIVATE pumice::pumice pumice::hub)
set_target_properties(pumice_python PROPERTIES OUTPUT_NAME pumice LINKER_LANGUAGE C LIBRARY_OUTPUT_DIRECTORY ${package})

file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/pumice/*.h)
list(FILTER headers EXCLUDE REGEX "/vulkan\\.h$")
list(TRANSFORM headers PREPEND "--include=" OUTPUT_VARIABLE includes)
add_custom_command(OUTPUT ${package}/_declarations.py
    COMMAND ${CMAKE_C_COMPILER} -E "-D__attribute__(x)=" -I${PROJECT_SOURCE_DIR}/include ${includes} -xc /dev/null -o headers.i
    COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/declare.py headers.i ${package}/_declarations.py
    DEPENDS declare.py ${headers} VERBATIM)
add_custom_target(python_package ALL DEPENDS pumice_python ${package}/_declarations.py)

install(TARGETS pumice_python DESTINATION pumice COMPONENT python EXCLUDE_FROM_ALL)
install(FILES ${package}/_declarations.py DESTINATION pumice COMPONENT python EXCLUDE_FROM_ALL)

file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} pumice/*.py)
foreach(module ${modules})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${CMAKE_CURRENT_BINARY_DIR}/${module} SYMBOLIC)
endforeach()
