pumice_layer(backend SOURCES backend.c cut.c split.c USES pumice_backend_cpu pumice_backend_gpu)
