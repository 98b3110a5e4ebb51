/* The little that the command needs from the operating system: a clock, terminals, files' identity and Ctrl-C. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Call it first. From then on Ctrl-C asks the work to stop, and a second one ends the process. */
void cli_system_start(void);
/* Since the process started. */
double cli_seconds(void);
bool cli_is_terminal(FILE *stream);
bool cli_is_same_file(const char *path, const char *other_path);
bool cli_interrupted(void);
/* Lets the work go on after Ctrl-C, and makes the next one a first one again. */
void cli_forget_interrupt(void);
/* While input is awaited, Ctrl-C fails a read that waits. At other times calls go on, as stdio would drop the bytes of
 * a write that failed, and leave a hole in the output. */
void cli_await_input(bool awaits);
/* After Ctrl-C, ends the process by that signal, so that a calling script stops too. */
void cli_exit_if_interrupted(void);
