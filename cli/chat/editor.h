/* Line editing on a terminal. It reads standard input and draws on standard error. */
#pragma once

#include "report.h"

#define CLI_CHAT_PROMPT "> "

typedef struct cli_editor cli_editor;

/* Gives NULL in a build without line editing. */
pumice_status cli_editor_create(cli_editor **editor, pumice_error *err);
void cli_editor_destroy(cli_editor *editor);
/* What was typed or pasted up to and with Enter. It lasts until the next call. NULL after Ctrl-C or Ctrl-D. */
const char *cli_editor_read(cli_editor *editor);
