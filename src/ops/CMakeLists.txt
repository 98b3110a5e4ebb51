pumice_layer(ops
    SOURCES builder.c graph.c layout.c lower.c moving.c products.c rows.c tensor.c transfer.c views.c weights.c
    USES pumice_check)
