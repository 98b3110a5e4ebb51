# The layers joined into libpumice, and the rule for every library that is installed.
include(GNUInstallDirs)

# One object in which only the public names are global. Apple's linker hides the others by itself.
function(pumice_seal output)
    if(NOT APPLE)
        set(hide COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=pumice_* ${output})
    endif()
    add_custom_command(OUTPUT ${output} COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -o ${output} ${ARGN} ${hide}
                       DEPENDS ${ARGN} COMMAND_EXPAND_LISTS VERBATIM)
endfunction()

# pumice_publish(NAME AS name STATIC_AS name ABOUT text PARTS target... USES target... NEEDS library...) installs the
# objects of the parts as libNAME, shared and static, with NAME.pc. find_package calls the two pumice::AS and
# pumice::STATIC_AS. NEEDS is what USES comes to for someone who links the static one.
function(pumice_publish name)
    cmake_parse_arguments(PARSE_ARGV 1 library "" "AS;STATIC_AS;ABOUT" "PARTS;USES;NEEDS")
    # Distributions' static archives are not position-independent, so they cannot go into a shared library.
    if(PUMICE_STATIC_DEPENDENCIES)
        return()
    endif()
    list(TRANSFORM library_PARTS REPLACE "(.+)" "$<TARGET_OBJECTS:\\1>" OUTPUT_VARIABLE objects)

    add_library(${name}_shared SHARED ${objects})
    target_link_libraries(${name}_shared PRIVATE ${library_USES})
    set_target_properties(${name}_shared PROPERTIES EXPORT_NAME ${library_AS} VERSION ${PROJECT_VERSION}
                                                    SOVERSION ${PROJECT_VERSION_MAJOR})

    pumice_seal(${name}.o ${objects})
    add_library(${name}_static STATIC ${name}.o)
    add_dependencies(${name}_static ${library_PARTS})
    target_link_libraries(${name}_static INTERFACE ${library_NEEDS})
    set_target_properties(${name}_static PROPERTIES EXPORT_NAME ${library_STATIC_AS})

    foreach(target ${name}_shared ${name}_static)
        target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
        set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LINKER_LANGUAGE C
                              ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
        install(TARGETS ${target} EXPORT pumice INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
    endforeach()

    file(RELATIVE_PATH headers_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
    list(JOIN library_NEEDS " -l" needs)
    configure_file(${PROJECT_SOURCE_DIR}/cmake/library.pc.in ${name}.pc @ONLY)
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

get_property(PUMICE_LAYERS GLOBAL PROPERTY PUMICE_LAYERS)
set(dependencies dep::jansson dep::pcre2 dep::utf8proc dep::xxhash Threads::Threads ${CMAKE_DL_LIBS} m)

# Inside the build, pumice::pumice is the plain archive, which tests can link together with single layers.
list(TRANSFORM PUMICE_LAYERS REPLACE "(.+)" "$<TARGET_OBJECTS:\\1>" OUTPUT_VARIABLE objects)
add_library(pumice_layers STATIC ${objects})
add_library(pumice::pumice ALIAS pumice_layers)
target_include_directories(pumice_layers PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(pumice_layers PRIVATE ${dependencies})
set_target_properties(pumice_layers PROPERTIES LINKER_LANGUAGE C)

pumice_publish(pumice AS pumice STATIC_AS static ABOUT ${PROJECT_DESCRIPTION} PARTS ${PUMICE_LAYERS}
               USES ${dependencies} NEEDS jansson pcre2-8 utf8proc xxhash pthread ${CMAKE_DL_LIBS} m)
