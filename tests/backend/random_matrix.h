/* Seeded matrices of any type. */
#pragma once

#include "tensor/type.h"

/* Holds every code and varied scales, and decodes to values of order 1. Its data is for pm_free. */
pm_host_matrix random_matrix(pm_type type, uint32_t rows, uint32_t columns);
