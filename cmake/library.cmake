# The layers joined into libpumice: pumice::pumice is the static library and pumice::shared the shared one.
include(GNUInstallDirs)
get_property(layers GLOBAL PROPERTY PUMICE_LAYERS)
list(TRANSFORM layers REPLACE "(.+)" "$<TARGET_OBJECTS:\\1>" OUTPUT_VARIABLE objects)

function(pumice_library target kind)
    add_library(${target} ${kind} ${objects})
    target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR}/include)
    target_link_libraries(${target} PRIVATE dep::jansson dep::pcre2 dep::utf8proc dep::xxhash Threads::Threads
                                            ${CMAKE_DL_LIBS} m)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME pumice LINKER_LANGUAGE C)
endfunction()

pumice_library(pumice_static STATIC)
add_library(pumice::pumice ALIAS pumice_static)

# Distributions' static archives are not position-independent, so they cannot go into a shared library.
if(NOT PUMICE_STATIC_DEPENDENCIES)
    pumice_library(pumice_shared SHARED)
    add_library(pumice::shared ALIAS pumice_shared)
    set_target_properties(pumice_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

    configure_file(cmake/pumice.pc.in pumice.pc @ONLY)
    install(TARGETS pumice_shared)
    install(DIRECTORY include/pumice TYPE INCLUDE)
    install(FILES ${PROJECT_BINARY_DIR}/pumice.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()
