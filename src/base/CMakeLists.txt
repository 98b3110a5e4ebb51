if(WIN32)
    set(system windows/file.c windows/system.c windows/thread.c windows/wide.c)
    set_source_files_properties(${system} PROPERTIES COMPILE_DEFINITIONS _WIN32_WINNT=0x0A00)
else()
    set(system posix/file.c posix/system.c posix/thread.c)
    set_source_files_properties(${system} PROPERTIES COMPILE_DEFINITIONS _GNU_SOURCE)
endif()

pumice_layer(base
    SOURCES cpu.c environment.c half.c json.c map.c memory.c pool.c status.c string.c version.c ${system}
    USES dep::jansson dep::utf8proc dep::xxhash Threads::Threads ${CMAKE_DL_LIBS} m)
set_source_files_properties(version.c PROPERTIES COMPILE_DEFINITIONS PUMICE_VERSION="${PROJECT_VERSION}")
