/* The building calls that work element by element or row by row. */
#include "ops/builder.h"

#include <math.h>

static pumice_value map_rows(const char *name, pm_node node, pumice_value x) {
    pm_build build;
    pm_array array;
    if (!PM_BUILD_START(&build, name, {x, PM_TAKES_F32, &array}))
        return build.failed;
    pm_input input = pm_rows_of(array, 1);
    return pm_build_stage(&build, node, &input, 1, array.layout.shape);
}

pumice_value pumice_scale(pumice_value x, float factor) {
    return map_rows("scale", (pm_node){PM_OP_SCALE, .factor = factor}, x);
}

pumice_value pumice_relu(pumice_value x) {
    return map_rows("relu", (pm_node){PM_OP_UNARY, .unary = PM_UNARY_RELU}, x);
}

pumice_value pumice_silu(pumice_value x) {
    return map_rows("silu", (pm_node){PM_OP_UNARY, .unary = PM_UNARY_SILU}, x);
}

pumice_value pumice_gelu(pumice_value x) {
    return map_rows("gelu", (pm_node){PM_OP_UNARY, .unary = PM_UNARY_GELU}, x);
}

pumice_value pumice_softmax(pumice_value x) {
    return map_rows("softmax", (pm_node){PM_OP_SOFTMAX}, x);
}

/* Cuts a broadcast layout down to what the op does not repeat by itself, which it does for outer rows and for columns.
 */
static void drop_repeats(pumice_layout *layout) {
    uint32_t *sizes = layout->shape.sizes;
    uint32_t rank = layout->shape.rank;
    for (uint32_t d = 0; d < rank && (layout->strides[d] == 0 || sizes[d] == 1); d++)
        sizes[d] = 1;
    if (rank > 0 && layout->strides[rank - 1] == 0)
        sizes[rank - 1] = 1;
}

static pumice_value combine(const char *name, pm_binary binary, pumice_value a, pumice_value b) {
    pm_build build;
    pm_array sides[2];
    pumice_shape shape;
    if (!PM_BUILD_START(&build, name, {a, PM_TAKES_F32, &sides[0]}, {b, PM_TAKES_F32, &sides[1]}))
        return build.failed;
    if (!pm_shape_unite(sides[0].layout.shape, sides[1].layout.shape, &shape))
        return PM_BUILD_REFUSE(&build, "%s and %s do not broadcast together", PM_SHAPE_TEXT(sides[0].layout.shape),
                               PM_SHAPE_TEXT(sides[1].layout.shape));
    bool swaps =
        binary != PM_BINARY_DIVIDE && pm_shape_count(sides[0].layout.shape) < pm_shape_count(sides[1].layout.shape);
    for (size_t i = 0; i < PM_COUNT(sides); i++)
        if (!pm_build_check(&build, pm_layout_broadcast(&sides[i].layout, shape, PM_BUILD_ERROR(&build))))
            return build.failed;
    drop_repeats(&sides[!swaps].layout);
    const pm_input inputs[] = {pm_rows_of(sides[swaps], 1), pm_rows_of(sides[!swaps], 1)};
    return pm_build_stage(&build, (pm_node){PM_OP_BINARY, .binary = binary}, inputs, 2, shape);
}

pumice_value pumice_add(pumice_value a, pumice_value b) {
    return combine("add", PM_BINARY_ADD, a, b);
}

pumice_value pumice_multiply(pumice_value a, pumice_value b) {
    return combine("multiply", PM_BINARY_MULTIPLY, a, b);
}

pumice_value pumice_divide(pumice_value a, pumice_value b) {
    return combine("divide", PM_BINARY_DIVIDE, a, b);
}

static pumice_value normalise(const char *name, pm_node node, pumice_value x, pumice_value gain, pumice_value bias) {
    pm_build build;
    pm_input inputs[3];
    const unsigned optional = PM_TAKES_F32 | PM_TAKES_NONE;
    if (!PM_BUILD_START(&build, name, {x, PM_TAKES_F32, &inputs[0].array}, {gain, optional, &inputs[1].array},
                        {bias, optional, &inputs[2].array}))
        return build.failed;
    if (!(node.epsilon >= 0))
        return PM_BUILD_REFUSE(&build, "epsilon is %g, not 0 or more", (double)node.epsilon);
    pumice_shape shape = inputs[0].array.layout.shape;
    uint32_t columns = pm_shape_back(shape, 1);
    const bool given[] = {true, gain.graph, bias.graph};
    for (size_t i = 0; i < PM_COUNT(inputs); i++) {
        inputs[i].columns = columns;
        if (i > 0 && given[i] && !pm_shape_equals(inputs[i].array.layout.shape, PUMICE_SHAPE(columns)))
            return PM_BUILD_REFUSE(&build, "the %s of %s is %s, not [%u]", i == 1 ? "gain" : "bias",
                                   PM_SHAPE_TEXT(shape), PM_SHAPE_TEXT(inputs[i].array.layout.shape), columns);
    }
    /* The op has a place for a bias only after a gain. */
    pumice_value normed = pm_build_stage(&build, node, inputs, given[1] ? 2 + given[2] : 1, shape);
    return given[2] && !given[1] ? pumice_add(normed, bias) : normed;
}

pumice_value pumice_rms_norm(pumice_value x, pumice_value gain, float epsilon) {
    return normalise("rms_norm", (pm_node){PM_OP_RMS_NORM, .epsilon = epsilon}, x, gain, PUMICE_NONE);
}

pumice_value pumice_layer_norm(pumice_value x, pumice_value gain, pumice_value bias, float epsilon) {
    return normalise("layer_norm", (pm_node){PM_OP_LAYER_NORM, .epsilon = epsilon}, x, gain, bias);
}

pumice_value pumice_rope(pumice_value x, pumice_value turns, pumice_pairing pairing) {
    pm_build build;
    pm_array heads, angles;
    if (!PM_BUILD_START(&build, "rope", {x, PM_TAKES_F32, &heads}, {turns, PM_TAKES_F32, &angles}))
        return build.failed;
    if (pairing != PUMICE_PAIR_ADJACENT && pairing != PUMICE_PAIR_HALVES)
        return PM_BUILD_REFUSE(&build, "%d is not a pairing", (int)pairing);
    pumice_shape shape = heads.layout.shape;
    pumice_shape given = angles.layout.shape;
    uint32_t head_size = pm_shape_back(shape, 1);
    if (shape.rank < 3 || head_size % 2 != 0)
        return PM_BUILD_REFUSE(&build, "%s is not [..., tokens, heads, an even head_size]", PM_SHAPE_TEXT(shape));
    pumice_shape wanted = pm_shape_join(pm_shape_less(shape, 2), shape, shape.rank - 1);
    if (pm_shape_back(given, 1) != head_size || pm_layout_broadcast(&angles.layout, wanted, NULL) != PUMICE_OK)
        return PM_BUILD_REFUSE(&build, "%s needs turns of %s, not %s", PM_SHAPE_TEXT(shape), PM_SHAPE_TEXT(wanted),
                               PM_SHAPE_TEXT(given));
    pm_node node = {PM_OP_ROPE, .rope.pairing = pairing == PUMICE_PAIR_HALVES ? PM_PAIR_HALVES : PM_PAIR_ADJACENT};
    const pm_input inputs[] = {pm_rows_of(heads, 2), pm_rows_of(angles, 1)};
    return pm_build_stage(&build, node, inputs, 2, shape);
}

void pumice_rope_turns(float base, uint32_t first_position, uint32_t tokens, uint32_t head_size, float *turns) {
    for (uint32_t column = 0; column + 1 < head_size; column += 2) {
        double frequency = pow(base, -(double)column / head_size);
        for (size_t token = 0; token < tokens; token++) {
            double angle = (double)(first_position + token) * frequency;
            turns[token * head_size + column] = (float)cos(angle);
            turns[token * head_size + column + 1] = (float)sin(angle);
        }
    }
}
