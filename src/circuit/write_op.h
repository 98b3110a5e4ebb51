/* Writes ops as WGSL. Wire N is `vN`: an f32 whose zero has no certain sign, or where it is emulated a u32 with its
 * exact bits. Constants are written where they are used. */
#pragma once

#include "circuit/program.h"

typedef struct pm_op_writer {
    const pm_circuit_program *program;
    const pm_circuit_node *nodes;
    pm_string text;
} pm_op_writer;

#define PM_WRITE(out, ...) pm_string_printf(&(out)->text, __VA_ARGS__)
void pm_write_text(pm_op_writer *out, const char *text);
void pm_write_number(pm_op_writer *out, float value);
/* A wire as an expression of type f32, or u32. */
void pm_write_float(pm_op_writer *out, uint32_t wire);
void pm_write_bits(pm_op_writer *out, uint32_t wire);
/* The statements that define a wire from its operands. */
void pm_write_op(pm_op_writer *out, uint32_t wire);
