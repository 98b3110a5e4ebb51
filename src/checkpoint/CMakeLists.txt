pumice_layer(checkpoint SOURCES checkpoint.c cmf.c cmf_header.c contents.c cursor.c folder.c gguf.c gguf_parts.c
                                safetensors.c settings.c
             USES pumice_tensor dep::jansson)
