add_executable(generate generate.c)
target_link_libraries(generate PRIVATE pumice::pumice)

add_executable(mlp mlp.c)
target_link_libraries(mlp PRIVATE pumice::pumice)

add_executable(pick pick.c)
target_link_libraries(pick PRIVATE pumice::pumice)

add_executable(reduce reduce.c)
target_link_libraries(reduce PRIVATE pumice::pumice)
pumice_embed(reduce reduce.wgsl)

add_executable(segment segment.c)
target_link_libraries(segment PRIVATE pumice::pumice)
