pumice_layer(checkpoint SOURCES checkpoint.c contents.c cursor.c folder.c gguf.c safetensors.c settings.c
             USES pumice_tensor dep::jansson)
