/* The user's messages: typed on a terminal, or one to a line from anything else. */
#pragma once

#include "editor.h"

/* Zero is empty. */
typedef struct cli_lines {
    bool is_typed;
    cli_editor *editor; /* NULL where lines are read as they come */
    char *line;
    size_t size, capacity, number;
} cli_lines;

pumice_status cli_lines_open(cli_lines *input, pumice_error *err);
void cli_lines_close(cli_lines *input);
/* The next message that is not blank, in UTF-8 and without its line ending. It lasts until the next call, and is NULL
 * at the end of the input. On a terminal, Ctrl-C drops what was typed; elsewhere it ends the input. */
pumice_status cli_lines_read(cli_lines *input, const char **message, pumice_error *err);
