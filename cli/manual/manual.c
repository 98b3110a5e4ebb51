/* The man page, written from the commands' tables. */
#include "commands.h"

static const cli_command *const COMMANDS[] = {CLI_COMMANDS};

static const char *const VARIABLES[][2] = {
    {"PUMICE_DEVICE", "The device to use where --device is not given."},
    {"PUMICE_DISABLE", "Features to do without, such as matrix,f16. 'pumice devices' lists them."},
    {"XDG_CACHE_HOME", "Compiled kernels are kept in its folder pumice."},
    {"HF_HOME, HF_HUB_CACHE, HF_ENDPOINT, HF_TOKEN, HF_HUB_OFFLINE", "Where and how hub models are fetched and kept."},
};

/* Writes the text so that roff shows it as it is. */
static void print_escaped(const char *text) {
    for (fputs("\\&", stdout); *text; text++) {
        if (*text == '\n')
            fputs("\n\\&", stdout);
        else if (*text == '-')
            fputs("\\-", stdout);
        else if (*text == '\\' || *text == '\'' || *text == '`' || *text == '~' || *text == '^')
            printf("\\N'%d'", *text);
        else
            putchar(*text);
    }
}

static void print_entry(const char *term, const char *meaning) {
    fputs(".TP\n\\fB", stdout);
    print_escaped(term);
    fputs("\\fR\n", stdout);
    print_escaped(meaning);
    putchar('\n');
}

static void print_command_line(const cli_command *command, const char *rest) {
    printf("\\fBpumice %s\\fR ", command->name);
    print_escaped(rest);
    putchar('\n');
}

static void print_command(const cli_command *command) {
    printf(".SS %s\n", command->name);
    print_command_line(command, command->usage);
    puts(".PP");
    print_escaped(command->summary);
    putchar('\n');
    const cli_option_table table = cli_options_of(command);
    for (size_t i = 0; i < table.count; i++)
        print_entry(cli_spell_option(table.options[i]).text, table.options[i]->help);
    for (size_t i = 0; i < CLI_MAX_EXAMPLES && command->examples[i]; i++) {
        puts(i ? ".IP \"\" 4" : ".PP\nExamples:\n.IP \"\" 4");
        print_command_line(command, command->examples[i]);
    }
}

static pumice_status print_manual(const cli_arguments *arguments, pumice_error *err) {
    (void)arguments;
    (void)err;
    printf(".TH PUMICE 1 \"\" \"Pumice %s\"\n.nh\n.ad l\n", pumice_version());
    puts(".SH NAME\npumice \\- run neural networks and compute kernels on any Vulkan GPU\n"
         ".SH SYNOPSIS\n\\fBpumice\\fR COMMAND [ARGUMENTS]\n"
         ".SH DESCRIPTION\nWhere there is no GPU, models run on the CPU.\n"
         "Results go to standard output, and progress and notices to standard error.\n"
         ".SH COMMANDS");
    for (size_t i = 0; i < CLI_COUNT(COMMANDS); i++)
        print_command(COMMANDS[i]);
    puts(".SH ENVIRONMENT");
    for (size_t i = 0; i < CLI_COUNT(VARIABLES); i++)
        print_entry(VARIABLES[i][0], VARIABLES[i][1]);
    puts(".SH EXIT STATUS\n0 when the work is done, 1 when it failed, and 2 for wrong usage.");
    return PUMICE_OK;
}

const cli_command CLI_MANUAL = {
    .name = "manual",
    .usage = "",
    .summary = "Print the man page.",
    .run = print_manual,
    .examples = {"| man -l -"},
};
