pumice_layer(tensor SOURCES alias.c fuse.c graph.c plan.c type.c view.c USES pumice_base)
