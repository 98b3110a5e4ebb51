/* Numbers as spreadsheets spell them. */
#pragma once

#include <stdbool.h>

typedef struct cli_span {
    const char *start, *end;
} cli_span;

typedef struct cli_number {
    float value; /* correctly rounded */
    double wide;
} cli_number;

/* The quick way through most cells: up to seven digits, and perhaps a minus. */
bool cli_parse_small_integer(cli_span text, float *value);
/* `decimal` is '.' or ',', and the other may group thousands. TRUE and FALSE are 1 and 0. */
bool cli_parse_number(cli_span text, char decimal, cli_number *number);
/* Whether a cell is a number, or starts like one or stands for a missing one, so that it is no column's name. */
bool cli_looks_like_value(cli_span text);

/* The mark that a number implies, or 0 if it has none. It is not certain in one such as 1,234. */
char cli_decimal_mark_of(cli_span text, bool *is_certain);

enum { CLI_NUMBER_BYTES = 20 };
/* Writes a short text that reads back as the same bits, and returns its end. */
char *cli_format_number(char *text, float value);
