pumice_layer(base
    SOURCES cpu.c half.c map.c memory.c pool.c status.c string.c version.c posix/file.c posix/system.c posix/thread.c
    USES dep::utf8proc dep::xxhash Threads::Threads ${CMAKE_DL_LIBS} m)
set_source_files_properties(version.c PROPERTIES COMPILE_DEFINITIONS PUMICE_VERSION="${PROJECT_VERSION}")
set_source_files_properties(posix/file.c posix/system.c posix/thread.c PROPERTIES COMPILE_DEFINITIONS _GNU_SOURCE)
