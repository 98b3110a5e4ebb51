# Distributions build libmicrohttpd with GnuTLS, which cannot be linked statically. So a static command has the server
# only on request, and then needs libgnutls.so.
if(PUMICE_STATIC_DEPENDENCIES)
    set(serve_by_default OFF)
else()
    set(serve_by_default ON)
endif()
option(PUMICE_SERVE "Build the server (needs libmicrohttpd)" ${serve_by_default})

pumice_commands(CLI_SERVE SOURCES serve.c)
if(NOT PUMICE_SERVE)
    target_sources(pumice PRIVATE no_server.c)
    return()
endif()

target_sources(pumice PRIVATE buffer.c dialect.c engine.c exchange.c fault.c fields.c guard.c http.c listen.c
                              parser.c reply.c request.c rules.c sampling.c server.c tools.c)
pkg_check_modules(microhttpd REQUIRED IMPORTED_TARGET GLOBAL libmicrohttpd>=0.9.75)
if(PUMICE_STATIC_DEPENDENCIES)
    find_library(microhttpd_ARCHIVE libmicrohttpd.a HINTS ${microhttpd_LIBRARY_DIRS} REQUIRED)
    list(FILTER microhttpd_STATIC_LIBRARIES INCLUDE REGEX gnutls)
    target_include_directories(pumice PRIVATE ${microhttpd_INCLUDE_DIRS})
    target_link_libraries(pumice PRIVATE ${microhttpd_ARCHIVE} ${microhttpd_STATIC_LIBRARIES})
else()
    target_link_libraries(pumice PRIVATE PkgConfig::microhttpd)
endif()
