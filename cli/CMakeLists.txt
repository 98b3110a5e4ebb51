add_executable(pumice
    arguments.c device.c files.c main.c model.c npy.c paths.c profile.c report.c statistics.c system.c
    template.c threads.c)
target_sources(pumice PRIVATE generate.c)
target_include_directories(pumice PRIVATE . ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(pumice PRIVATE pumice::pumice dep::jansson dep::utf8proc Threads::Threads m)
set_target_properties(pumice PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS pumice)

if(TARGET pumice::hub)
    target_link_libraries(pumice PRIVATE pumice::hub)
    target_compile_definitions(pumice PRIVATE PUMICE_HUB)
endif()

# pumice_commands(VARIABLE... SOURCES file...) adds the commands that those cli_command variables describe.
function(pumice_commands)
    cmake_parse_arguments(PARSE_ARGV 0 commands "" "" SOURCES)
    target_sources(pumice PRIVATE ${commands_SOURCES})
    set_property(TARGET pumice APPEND PROPERTY PUMICE_COMMANDS ${commands_UNPARSED_ARGUMENTS})
endfunction()

pumice_commands(CLI_DEVICES)
pumice_add_folders(llm chat serve hub media sam2 circuit compute manual)

get_target_property(commands pumice PUMICE_COMMANDS)
list(JOIN commands ", " command_names)
list(TRANSFORM commands PREPEND &)
list(JOIN commands ", " command_addresses)
configure_file(commands.h.in commands.h @ONLY)
