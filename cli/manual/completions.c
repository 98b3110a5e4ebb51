/* Shell completions. Each shell's script only asks `pumice completions --suggest`, which reads the commands' tables. */
#include "commands.h"

#include <string.h>

static const char BASH[] = {
#include "pumice.bash.inc"
};
static const char ZSH[] = {
#include "pumice.zsh.inc"
};
static const char FISH[] = {
#include "pumice.fish.inc"
};

static const cli_option OPTIONS[] = {
    {"suggest", 0, CLI_FLAG, NULL, "take the words of a command line, and print what the last could become"},
    {0},
};

static const cli_command *const COMMANDS[] = {CLI_COMMANDS};

/* Prints the first `size` bytes of the word, a tab and the first line of its help, if it starts with what was typed. */
static void offer(const char *typed, const char *word, size_t size, const char *help) {
    if (size > 0 && strlen(typed) <= size && strncmp(word, typed, strlen(typed)) == 0)
        printf("%.*s\t%.*s\n", (int)size, word, (int)strcspn(help, "\n"), help);
}

static void offer_first_words(const char *typed) {
    for (size_t i = 0; i < CLI_COUNT(COMMANDS); i++) {
        const char *name = COMMANDS[i]->name;
        size_t size = strcspn(name, " "), first = 0;
        while (strncmp(COMMANDS[first]->name, name, size + 1) != 0)
            first++;
        if (first == i)
            offer(typed, name, size, name[size] ? "" : COMMANDS[i]->summary);
    }
}

static bool is_spelled(const cli_option *option, const char *word) {
    const char letter[] = {'-', option->letter, '\0'};
    return (option->letter && strcmp(word, letter) == 0) ||
           (strncmp(word, "--", 2) == 0 && strcmp(word + 2, option->name) == 0);
}

static void offer_choices(const char *typed, const cli_option *option) {
    for (const char *choice = option->value; *choice; choice += *choice == '|') {
        size_t size = strcspn(choice, "|");
        offer(typed, choice, size, "");
        choice += size;
    }
}

static void offer_options(const char *typed, const char *previous, const cli_command *command) {
    const cli_option_table table = cli_options_of(command);
    for (size_t i = 0; i < table.count; i++) {
        const cli_option *option = table.options[i];
        char word[64];
        snprintf(word, sizeof word, "--%s", option->name);
        if (typed[0] == '-')
            offer(typed, word, strlen(word), option->help);
        else if (option->kind == CLI_CHOICE && is_spelled(option, previous))
            offer_choices(typed, option);
    }
}

static void suggest(const char *const *words, size_t count) {
    const char *typed = words[count - 1];
    if (count == 1) {
        offer_first_words(typed);
        return;
    }
    for (size_t i = 0; i < CLI_COUNT(COMMANDS); i++) {
        const char *rest = cli_rest_of_name(COMMANDS[i]->name, words[0]);
        if (rest && *rest && count == 2)
            offer(typed, rest, strlen(rest), COMMANDS[i]->summary);
        else if (rest && (!*rest || strcmp(rest, words[1]) == 0))
            offer_options(typed, words[count - 2], COMMANDS[i]);
    }
}

static pumice_status complete(const cli_arguments *arguments, pumice_error *err) {
    static const char *const scripts[][2] = {{"bash", BASH}, {"zsh", ZSH}, {"fish", FISH}};
    if (cli_flag(arguments, "suggest")) {
        suggest(arguments->operands, arguments->operand_count);
        return PUMICE_OK;
    }
    for (size_t i = 0; i < CLI_COUNT(scripts); i++) {
        if (arguments->operand_count == 1 && strcmp(arguments->operands[0], scripts[i][0]) == 0) {
            fputs(scripts[i][1], stdout);
            return PUMICE_OK;
        }
    }
    return cli_usage_error(err, "name one shell: bash, zsh or fish");
}

const cli_command CLI_COMPLETIONS = {
    .name = "completions",
    .usage = "bash|zsh|fish",
    .summary = "Print a shell's completion script.\nAn installed Pumice has them in place already.",
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .options = {OPTIONS},
    .run = complete,
    .examples = {"fish > ~/.config/fish/completions/pumice.fish"},
};
