# Peers to compare with. None is built by default.
add_compile_definitions(_POSIX_C_SOURCE=200809L)
add_library(peer_support STATIC EXCLUDE_FROM_ALL circuit_case.c ../cli/circuit/programs.c ../cli/statistics.c)
target_include_directories(peer_support PUBLIC ../cli)
target_link_libraries(peer_support PUBLIC pumice::pumice m)

add_executable(circuit_to_c EXCLUDE_FROM_ALL circuit_to_c.c)
target_link_libraries(circuit_to_c PRIVATE peer_support)
foreach(program search sha1)
    add_custom_command(OUTPUT ${program}.o DEPENDS circuit_to_c
                       COMMAND circuit_to_c ${program} > ${program}.c
                       COMMAND ${CMAKE_C_COMPILER} -O2 -ffp-contract=off -c ${program}.c)
    add_executable(straight_${program} EXCLUDE_FROM_ALL straight_circuit.c ${program}.o)
    target_compile_definitions(straight_${program} PRIVATE PROGRAM="${program}")
    target_link_libraries(straight_${program} PRIVATE peer_support)
endforeach()

# The wgpu package in the tests' Python environment carries wgpu-native and its headers.
cmake_path(GET PUMICE_PYTEST PARENT_PATH python_tools)
file(GLOB wgpu_folder ${python_tools}/../lib/python*/site-packages/wgpu/resources)
find_library(WGPU_LIBRARY wgpu_native-release PATHS ${wgpu_folder})
if(WGPU_LIBRARY)
    add_library(wgpu_peer STATIC EXCLUDE_FROM_ALL wgpu_peer.c)
    target_include_directories(wgpu_peer SYSTEM PUBLIC ${wgpu_folder})
    target_link_libraries(wgpu_peer PUBLIC peer_support ${WGPU_LIBRARY} Threads::Threads)

    add_executable(wgpu_dispatch EXCLUDE_FROM_ALL wgpu_dispatch.c)
    target_link_libraries(wgpu_dispatch PRIVATE wgpu_peer)
    pumice_embed(wgpu_dispatch ../cli/compute/bench_dispatch.wgsl)

    add_executable(wgpu_circuit EXCLUDE_FROM_ALL guarded_wgsl.c wgpu_circuit.c)
    target_link_libraries(wgpu_circuit PRIVATE wgpu_peer)
endif()
