/* The user's messages: typed on a terminal, or one to a line from anything else. */
#pragma once

#include "editor.h"

/* Zero is empty. */
typedef struct cli_input {
    bool is_typed;
    cli_editor *editor; /* NULL where lines are read as they come */
    char *line;
    size_t size, capacity, number;
} cli_input;

pumice_status cli_input_open(cli_input *input, pumice_error *err);
void cli_input_close(cli_input *input);
/* The next message that is not blank, in UTF-8 and without its line ending. It lasts until the next call, and is NULL
 * at the end of the input. On a terminal, Ctrl-C drops what was typed; elsewhere it ends the input. */
pumice_status cli_input_read(cli_input *input, const char **message, pumice_error *err);
