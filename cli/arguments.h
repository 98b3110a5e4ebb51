/* Commands, their options, and the parser that checks a command line against them. */
#pragma once

#include "report.h"

#include <stdio.h>

typedef enum cli_value_kind {
    CLI_FLAG,
    CLI_TEXT,
    CLI_CHOICE,   /* one of the words in `value`, which has | between them */
    CLI_INTEGER,  /* from `least` to `most` */
    CLI_INTEGERS, /* the same, with commas between */
    CLI_REAL,
    CLI_BYTES /* a number, then perhaps a unit: K, M, G or T, alone or with B for powers of 1000, with iB of 1024 */
} cli_value_kind;

/* A list of options ends with one that has no name. */
typedef struct cli_option {
    const char *name;
    char letter; /* 0 for none */
    cli_value_kind kind;
    const char *value; /* what the help calls it */
    const char *help;
    double least, most;
} cli_option;

typedef struct cli_arguments cli_arguments;

enum { CLI_MAX_OPTION_LISTS = 8, CLI_MAX_OPTIONS = 64, CLI_MAX_EXAMPLES = 4 };

typedef struct cli_command {
    const char *name; /* one or two words */
    const char *usage;
    const char *summary;
    size_t least_operands, most_operands;
    const cli_option *options[CLI_MAX_OPTION_LISTS];
    /* PUMICE_ERR_ARGUMENT means wrong usage. */
    pumice_status (*run)(const cli_arguments *arguments, pumice_error *err);
    const char *examples[CLI_MAX_EXAMPLES]; /* each is what follows the command's name on a whole command line */
} cli_command;

typedef struct cli_option_table {
    const cli_option *options[CLI_MAX_OPTIONS];
    size_t count;
} cli_option_table;
/* All of a command's options, and --help last. */
cli_option_table cli_options_of(const cli_command *command);

typedef struct cli_spelling {
    char text[160];
} cli_spelling;
/* Such as "-o, --output FILE". */
cli_spelling cli_spell_option(const cli_option *option);

/* The second word of a command's name, which is empty if it has one word; NULL if its first word differs. */
const char *cli_rest_of_name(const char *name, const char *first_word);

typedef struct cli_given {
    const cli_option *option;
    const char *value; /* empty for a flag */
} cli_given;

struct cli_arguments {
    const char **operands; /* ends in NULL */
    size_t operand_count;
    cli_given *given; /* in order, for options that may repeat */
    size_t given_count;
    bool wants_help;
};

/* argv[0] is skipped. The result needs cli_arguments_free also after a failure. */
pumice_status cli_parse(const cli_command *command, int argc, char **argv, cli_arguments *arguments, pumice_error *err);
void cli_arguments_free(cli_arguments *arguments);
void cli_print_help(const cli_command *command);

/* The last value that an option was given, which the parser has checked. cli_text gives NULL where there is none. */
const char *cli_text(const cli_arguments *arguments, const char *name);
bool cli_flag(const cli_arguments *arguments, const char *name);
uint64_t cli_integer(const cli_arguments *arguments, const char *name, uint64_t fallback);
double cli_real(const cli_arguments *arguments, const char *name, double fallback);
/* 0 where there is none. */
uint64_t cli_size(const cli_arguments *arguments, const char *name);
/* Walks the text of a CLI_INTEGERS option. False at its end. */
bool cli_next_integer(const char **list, uint64_t *value);
size_t cli_count_integers(const char *list);
