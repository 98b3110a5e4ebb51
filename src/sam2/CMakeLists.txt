pumice_layer(sam2
    SOURCES architecture.c image_encoder.c layers.c loader.c mask_decoder.c memory_attention.c memory_encoder.c nesting.c
            network.c patch_embedding.c prompt_encoder.c
            answer.c bank.c cache.c editing.c frame.c keep.c lines.c matte.c model.c moving.c object.c picture.c
            question.c remember.c runner.c tracker.c
    USES pumice_backend pumice_checkpoint pumice_ops)
