/* Takes the place of line editing in a build without libedit. */
#include "editor.h"

pumice_status cli_editor_create(cli_editor **editor, pumice_error *err) {
    (void)err;
    *editor = NULL;
    return PUMICE_OK;
}

void cli_editor_destroy(cli_editor *editor) {
    (void)editor;
}

const char *cli_editor_read(cli_editor *editor) {
    (void)editor;
    return NULL;
}
