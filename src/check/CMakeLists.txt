pumice_layer(check
    SOURCES attention.c check.c experts.c images.c limits.c narrowing.c products.c random.c rows.c run.c storage.c trial.c
            excerpt.c extremes.c guard.c rehearsal.c
    USES pumice_backend)
