/* Line editing by libedit, which is taught to keep pasted lines in one message. */
#include "editor.h"

#include <histedit.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

/* A terminal that is asked to puts marks around what is pasted. */
#define MARK_PASTES "\033[?2004h"
#define STOP_MARKING_PASTES "\033[?2004l"
#define PASTE_START "\033[200~"
#define PASTE_END L"\033[201~"

enum { HISTORY_SIZE = 1000 };

struct cli_editor {
    EditLine *line;
    History *history;
    bool marks_pastes;
};

static const char *prompt(EditLine *line) {
    (void)line;
    return CLI_CHAT_PROMPT;
}

static unsigned char insert_newline(EditLine *line, int key) {
    (void)key;
    return el_insertstr(line, "\n") == 0 ? CC_REFRESH : CC_ERROR;
}

static bool ends_paste(const LineInfoW *typed) {
    size_t size = wcslen(PASTE_END);
    return (size_t)(typed->cursor - typed->buffer) >= size && wmemcmp(typed->cursor - size, PASTE_END, size) == 0;
}

/* Terminals paste the end of a line as a carriage return, which libedit's terminal settings swap with a newline. */
static unsigned char insert_paste(EditLine *line, int key) {
    (void)key;
    for (wchar_t letter = 0; el_wgetc(line, &letter) == 1;) {
        if (el_winsertstr(line, (const wchar_t[]){letter == L'\r' ? L'\n' : letter, 0}) != 0 && letter != 0)
            break;
        if (ends_paste(el_wline(line))) {
            el_deletestr(line, (int)wcslen(PASTE_END));
            return CC_REFRESH;
        }
    }
    return CC_FATAL;
}

static void set_up(const cli_editor *editor) {
    EditLine *line = editor->line;
    history(editor->history, &(HistEvent){0}, H_SETSIZE, HISTORY_SIZE);
    history(editor->history, &(HistEvent){0}, H_SETUNIQUE, 1);
    el_set(line, EL_HIST, history, editor->history);
    el_set(line, EL_PROMPT, prompt);
    el_set(line, EL_EDITOR, "emacs");
    el_set(line, EL_SIGNAL, 1); /* puts the terminal right when a signal stops or ends the process */
    /* The narrow form of this call leaks its copies of the names. */
    el_wset(line, EL_ADDFN, L"insert-newline", L"Start another line of the message", insert_newline);
    el_wset(line, EL_ADDFN, L"insert-paste", L"Insert pasted text", insert_paste);
    el_source(line, NULL);
    static const char *const KEYS[][2] = {
        {"\033\n", "insert-newline"},  {PASTE_START, "insert-paste"}, {"^I", "ed-insert"},
        {"^W", "ed-delete-prev-word"}, {"^R", "em-inc-search-prev"},  {"\033[3~", "ed-delete-next-char"},
    };
    for (size_t i = 0; i < CLI_COUNT(KEYS); i++)
        el_set(line, EL_BIND, KEYS[i][0], KEYS[i][1], NULL);
}

pumice_status cli_editor_create(cli_editor **editor, pumice_error *err) {
    /* Models read and write UTF-8. In any other locale, libedit would drop what is not ASCII. */
    if (!setlocale(LC_CTYPE, "C.UTF-8"))
        setlocale(LC_CTYPE, "en_US.UTF-8");
    cli_editor *created = *editor = calloc(1, sizeof *created);
    if (!created || !(created->line = el_init("pumice", stdin, stderr, stderr)) || !(created->history = history_init()))
        return cli_memory_error(err);
    set_up(created);
    const char *terminal = getenv("TERM");
    created->marks_pastes = terminal && strcmp(terminal, "dumb") != 0;
    return PUMICE_OK;
}

void cli_editor_destroy(cli_editor *editor) {
    if (editor && editor->line)
        el_end(editor->line);
    if (editor && editor->history)
        history_end(editor->history);
    free(editor);
}

const char *cli_editor_read(cli_editor *editor) {
    fputs(editor->marks_pastes ? MARK_PASTES : "", stderr);
    const char *text = el_gets(editor->line, &(int){0});
    fputs(editor->marks_pastes ? STOP_MARKING_PASTES : "", stderr);
    if (text && strcmp(text, "\n") != 0)
        history(editor->history, &(HistEvent){0}, H_ENTER, text);
    return text;
}
