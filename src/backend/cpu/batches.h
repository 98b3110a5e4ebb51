/* The batches of a product, and the routing that makes them for experts. */
#pragma once

#include "backend/cpu/call.h"

typedef struct pm_cpu_batch {
    pm_cpu_operand weights;
    uint32_t rows; /* that it uses; the others are not computed */
} pm_cpu_batch;

pm_cpu_batch pm_cpu_batch_of(const pm_cpu_call *product, size_t batch);
/* The input of a row that its batch uses. */
const float *pm_cpu_product_input(const pm_cpu_call *product, size_t row);

/* The loops that define those ops. */
void pm_cpu_route(const pm_cpu_call *call, uint32_t row);
void pm_cpu_mix(const pm_cpu_call *call, uint32_t row);
