pumice_layer(tensor SOURCES alias.c attention.c blocks.c copy.c experts.c fuse.c graph.c image.c matrix.c plan.c q4tp.c type.c view.c USES pumice_base m)
