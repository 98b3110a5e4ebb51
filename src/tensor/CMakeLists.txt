pumice_layer(tensor SOURCES graph.c plan.c USES pumice_base)
