#include "llm/names.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    pm_part needs;
} LAYER_VALUES[PM_LAYER_VALUES] = {
    [PM_NAMED_ATTENTION_NORM] = {"attention_norm", PM_ATTENTION_NORM},
    [PM_NAMED_QUERY_PROJECTION] = {"query_projection", PM_QUERY},
    [PM_NAMED_QUERIES] = {"queries", PM_QUERY},
    [PM_NAMED_KEY_PROJECTION] = {"key_projection", PM_KEY},
    [PM_NAMED_KEYS] = {"keys", PM_KEY},
    [PM_NAMED_VALUES] = {"values", PM_VALUE},
    [PM_NAMED_ATTENTION] = {"attention", PM_ATTENTION_OUTPUT},
    [PM_NAMED_ATTENTION_OUTPUT] = {"attention_output", PM_ATTENTION_OUTPUT},
    [PM_NAMED_ATTENTION_SUM] = {"attention_sum", PM_FEED_FORWARD_NORM},
    [PM_NAMED_FEED_FORWARD_NORM] = {"feed_forward_norm", PM_FEED_FORWARD_NORM},
    [PM_NAMED_ROUTER] = {"router", PM_ROUTER},
    [PM_NAMED_GATE_PROJECTION] = {"gate_projection", PM_GATE},
    [PM_NAMED_GATE] = {"gate", PM_GATE},
    [PM_NAMED_UP] = {"up", PM_UP},
    [PM_NAMED_GATED] = {"gated", PM_DOWN},
    [PM_NAMED_DOWN] = {"down", PM_DOWN},
    [PM_NAMED_OUTPUT] = {"output", PM_ATTENTION_OUTPUT},
};

uint32_t pm_named_offset(const pm_architecture *architecture, pm_layer_value which) {
    uint32_t offset = 0;
    for (pm_layer_value value = 0; value < which; value++)
        offset += pm_parts_have(architecture->parts, LAYER_VALUES[value].needs);
    return offset;
}

uint32_t pm_named_count(const pumice_model *model) {
    return model->architecture.layers * pm_named_offset(&model->architecture, PM_LAYER_VALUES) + 3;
}

bool pumice_model_get_value_name(const pumice_model *model, uint32_t index, char name[PUMICE_NAME_SIZE]) {
    uint32_t count = pm_named_count(model);
    if (index >= count)
        return false;
    if (index == 0 || index + 2 >= count) {
        snprintf(name, PUMICE_NAME_SIZE, "%s", index == 0 ? "embedding" : index + 1 < count ? "output_norm" : "logits");
        return true;
    }
    uint32_t in_layer = (count - 3) / model->architecture.layers;
    pm_layer_value value = 0;
    while (pm_named_offset(&model->architecture, value + 1) <= (index - 1) % in_layer)
        value++;
    snprintf(name, PUMICE_NAME_SIZE, "layers.%u.%s", (index - 1) / in_layer, LAYER_VALUES[value].name);
    return true;
}

pumice_status pm_named_find(const pumice_model *model, const char *name, uint32_t *index, pumice_error *err) {
    char known[PUMICE_NAME_SIZE];
    for (*index = 0; name && pumice_model_get_value_name(model, *index, known); ++*index)
        if (strcmp(known, name) == 0)
            return PUMICE_OK;
    return pm_fail(err, PUMICE_ERR_ARGUMENT, "the model, of %u layers, has no value named '%.100s'",
                   model->architecture.layers, name ? name : "");
}
