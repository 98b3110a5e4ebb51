/* Reading messages. */
#include "lines.h"

#include "files.h"
#include "model.h"
#include "system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

pumice_status cli_lines_open(cli_lines *input, pumice_error *err) {
    input->is_typed = cli_is_terminal(stdin);
    return input->is_typed && cli_is_terminal(stderr) ? cli_editor_create(&input->editor, err) : PUMICE_OK;
}

void cli_lines_close(cli_lines *input) {
    cli_editor_destroy(input->editor);
    free(input->line);
}

static pumice_status append(cli_lines *input, char letter, pumice_error *err) {
    if (input->size == CLI_MOST_TEXT_BYTES)
        return cli_fail(err, PUMICE_ERR_UNSUPPORTED, "line %zu of the input is longer than %d MiB", input->number,
                        CLI_MOST_TEXT_BYTES >> 20);
    if (input->size + 2 > input->capacity) {
        char *grown = realloc(input->line, 2 * (input->size + 2));
        if (!grown)
            return cli_memory_error(err);
        input->line = grown;
        input->capacity = 2 * (input->size + 2);
    }
    input->line[input->size++] = letter;
    return PUMICE_OK;
}

/* Leaves the line empty at the end of the input. */
static pumice_status read_line(cli_lines *input, pumice_error *err) {
    input->size = 0;
    input->number++;
    if (input->editor) {
        for (const char *typed = cli_editor_read(input->editor); typed && *typed; typed++)
            CLI_TRY(append(input, *typed, err));
        return PUMICE_OK;
    }
    fputs(input->is_typed ? CLI_CHAT_PROMPT : "", stderr);
    clearerr(stdin);
    for (int letter = 0; letter != '\n' && !cli_interrupted() && (letter = getchar()) != EOF;)
        CLI_TRY(append(input, (char)letter, err));
    if (ferror(stdin) && !cli_interrupted())
        return cli_fail(err, PUMICE_ERR_IO, "cannot read standard input: %s", strerror(errno));
    return PUMICE_OK;
}

static pumice_status take_text(cli_lines *input, const char **text, pumice_error *err) {
    size_t size = input->size - (input->line[input->size - 1] == '\n');
    size -= size > 0 && input->line[size - 1] == '\r';
    input->line[size] = '\0';
    char name[64];
    snprintf(name, sizeof name, "line %zu of the input", input->number);
    CLI_TRY(cli_check_utf8(name, (cli_bytes){input->line, size}, err));
    *text = input->line + (input->number == 1 ? cli_byte_order_mark_size(input->line, strlen(input->line)) : 0);
    return PUMICE_OK;
}

pumice_status cli_lines_read(cli_lines *input, const char **message, pumice_error *err) {
    if (input->is_typed)
        cli_forget_interrupt(); /* one that came late was meant for the answer */
    for (*message = NULL;;) {
        cli_await_input(true);
        pumice_status status = read_line(input, err);
        cli_await_input(false);
        CLI_TRY(status);
        bool has_ended = input->size == 0 || cli_interrupted();
        if (has_ended && input->is_typed)
            fputc('\n', stderr);
        if (cli_interrupted() && input->is_typed) {
            cli_forget_interrupt();
            cli_notice("Ctrl-D or /exit ends the chat");
            continue;
        }
        if (has_ended)
            return PUMICE_OK;
        const char *text = NULL;
        CLI_TRY(take_text(input, &text, err));
        if (text[strspn(text, " \t\r\n")]) {
            *message = text;
            return PUMICE_OK;
        }
    }
}
