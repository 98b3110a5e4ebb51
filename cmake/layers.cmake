# pumice_layer(NAME SOURCES file... USES target...) builds one folder of src/ as the static library pumice_NAME.
function(pumice_layer name)
    cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "SOURCES;USES")
    add_library(pumice_${name} STATIC ${layer_SOURCES})
    target_include_directories(pumice_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
    target_compile_definitions(pumice_${name} PRIVATE PUMICE_BUILDING)
    target_link_libraries(pumice_${name} PUBLIC ${layer_USES})
endfunction()
