pumice_layer(tensor SOURCES graph.c plan.c type.c USES pumice_base)
