pumice_layer(backend_cpu SOURCES cpu.c program.c reference.c USES pumice_tensor pumice_gpu m)
