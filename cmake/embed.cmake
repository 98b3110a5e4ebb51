# pumice_embed(TARGET FILE) lets the target's sources initialize a string with a file: {#include "FILE.inc"}.
function(pumice_embed target file)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
    file(READ ${file} bytes HEX)
    string(REGEX REPLACE ".." "0x\\0," bytes ${bytes})
    file(CONFIGURE OUTPUT ${file}.inc CONTENT "${bytes}0\n")
    target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
