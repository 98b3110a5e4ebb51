/* The pumice command: finds the command that was asked for, runs it, and turns its status into an exit status. */
#include "commands.h"
#include "profile.h"
#include "system.h"

#include <string.h>

enum { EXIT_DONE, EXIT_FAILED, EXIT_USAGE };

static const cli_command *const COMMANDS[] = {CLI_COMMANDS};
static const cli_command *const FEATURED[] = {&CLI_RUN, &CLI_SEGMENT, &CLI_KERNEL};

static void print_overview(FILE *stream) {
    fputs("Usage: pumice COMMAND [ARGUMENTS]\n\nRuns neural networks and compute kernels on any Vulkan GPU, or on the "
          "CPU.\n\nCommands:\n",
          stream);
    for (size_t i = 0; i < CLI_COUNT(COMMANDS); i++)
        fprintf(stream, "  %-16s %.*s\n", COMMANDS[i]->name, (int)strcspn(COMMANDS[i]->summary, "\n"),
                COMMANDS[i]->summary);
    fputs("\nExamples:\n", stream);
    for (size_t i = 0; i < CLI_COUNT(FEATURED); i++)
        fprintf(stream, "  pumice %s %s\n", FEATURED[i]->name, FEATURED[i]->examples[0]);
    fputs(
        "\n'pumice COMMAND --help' has a command's options and examples, and 'pumice --version' prints the version.\n",
        stream);
}

static bool is_help(const char *word) {
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

/* `words` ends in NULL. */
static pumice_status find_command(char **words, const cli_command **command, pumice_error *err) {
    char choices[256] = "";
    for (size_t i = 0; i < CLI_COUNT(COMMANDS); i++) {
        const char *rest = cli_rest_of_name(COMMANDS[i]->name, words[0]);
        if (rest && (!*rest || (words[1] && strcmp(rest, words[1]) == 0))) {
            *command = COMMANDS[i];
            return PUMICE_OK;
        }
        if (rest)
            snprintf(choices + strlen(choices), sizeof choices - strlen(choices), " %s", rest);
    }
    return *choices ? cli_usage_error(err, "%s is followed by one of:%s", words[0], choices)
                    : cli_usage_error(err, "there is no command '%.60s'", words[0]);
}

static pumice_status run_command(const cli_command *command, int argc, char **argv, pumice_error *err) {
    cli_arguments arguments;
    pumice_status status = cli_parse(command, argc, argv, &arguments, err);
    if (status == PUMICE_OK && arguments.wants_help)
        cli_print_help(command);
    else if (status == PUMICE_OK)
        status = command->run(&arguments, err);
    cli_arguments_free(&arguments);
    return status;
}

static pumice_status dispatch(int argc, char **argv, const cli_command **command, pumice_error *err) {
    if (strcmp(argv[1], "--version") == 0) {
        printf("pumice %s\n", pumice_version());
        return PUMICE_OK;
    }
    bool help_first = is_help(argv[1]);
    pumice_status status = find_command(argv + 1 + (help_first && argc > 2), command, err);
    if (status != PUMICE_OK && is_help(argv[argc - 1])) {
        print_overview(stdout);
        return PUMICE_OK;
    }
    CLI_TRY(status);
    if (help_first) {
        cli_print_help(*command);
        return PUMICE_OK;
    }
    int name_words = strchr((*command)->name, ' ') ? 2 : 1;
    return run_command(*command, argc - name_words, argv + name_words, err);
}

int main(int argc, char **argv) {
    cli_system_start();
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    pumice_error err = {0};
    const cli_command *command = NULL;
    pumice_status status = dispatch(argc, argv, &command, &err);
    if (status == PUMICE_OK)
        status = cli_flush_output(&err);
    if (status == PUMICE_OK)
        status = cli_trace_status(&err);
    cli_clear_progress();
    cli_exit_if_interrupted();
    if (status == PUMICE_ERR_ARGUMENT) {
        cli_notice("%s (see 'pumice %s%s--help')", err.message, command ? command->name : "", command ? " " : "");
        return EXIT_USAGE;
    }
    if (status != PUMICE_OK && strchr(err.message, '\n')) /* it quotes source, in the form that editors can follow */
        fprintf(stderr, "%s\n", err.message);
    else if (status != PUMICE_OK)
        cli_notice("%s", err.message);
    return status == PUMICE_OK ? EXIT_DONE : EXIT_FAILED;
}
