pumice_layer(tensor SOURCES fuse.c graph.c plan.c type.c USES pumice_base)
