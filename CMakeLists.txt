cmake_minimum_required(VERSION 3.25)
project(Pumice VERSION 0.1.0 DESCRIPTION "Neural networks and compute kernels on any Vulkan GPU" LANGUAGES C)

option(PUMICE_TESTS "Build the tests" OFF)
option(PUMICE_WERROR "Treat warnings as errors" OFF)
option(PUMICE_STATIC_DEPENDENCIES "Link the dependencies statically, for a command that runs on a bare machine" OFF)
option(PUMICE_HUB "Download models by their hub names (needs libcurl)" ON)
include(CMakeDependentOption)
cmake_dependent_option(PUMICE_FFMPEG "Read and write pictures and video (needs FFmpeg's libraries)" ON
                       "NOT PUMICE_STATIC_DEPENDENCIES" OFF)
cmake_dependent_option(PUMICE_LINE_EDITING "Edit lines in the chat command (needs libedit)" ON
                       "NOT PUMICE_STATIC_DEPENDENCIES" OFF)
# Distributions build libmicrohttpd with GnuTLS, which cannot be linked statically. So a static command has the server
# only on request, and then needs libgnutls.so.
set(server_by_default ON)
if(PUMICE_STATIC_DEPENDENCIES)
    set(server_by_default OFF)
endif()
option(PUMICE_SERVER "Build the serve command (needs libmicrohttpd)" ${server_by_default})
set(PUMICE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/layers.cmake)
include(cmake/embed.cmake)

pumice_add_folders(src/base src/wgsl src/gpu src/tensor src/backend/cpu src/backend/gpu src/backend src/check
                   src/ops src/checkpoint src/text src/llm src/sam2 src/circuit)
include(cmake/library.cmake)
pumice_add_folders(hub python)
if(SKBUILD)
    return()
endif()
pumice_add_folders(cli examples)
include(cmake/package.cmake)

if(PUMICE_TESTS)
    enable_testing()
    add_subdirectory(tests)
    add_subdirectory(bench)
endif()
