add_executable(generate generate.c)
target_link_libraries(generate PRIVATE pumice::pumice)
add_executable(mlp mlp.c)
target_link_libraries(mlp PRIVATE pumice::pumice)
