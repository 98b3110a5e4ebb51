pumice_layer(sam2
    SOURCES prompt.c
    USES pumice_backend pumice_checkpoint pumice_ops)
