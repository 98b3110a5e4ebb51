/* The command-line parser, over getopt_long. */
#include "arguments.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

enum { OPERAND_CODE = 1, FIRST_LONG_CODE = 256 };

static const cli_option HELP = {"help", 'h', CLI_FLAG, NULL, "show this help"};

cli_option_table cli_options_of(const cli_command *command) {
    cli_option_table table = {0};
    for (size_t i = 0; i < CLI_MAX_OPTION_LISTS && command->options[i]; i++)
        for (const cli_option *option = command->options[i]; option->name && table.count + 1 < CLI_MAX_OPTIONS;
             option++)
            table.options[table.count++] = option;
    table.options[table.count++] = &HELP;
    return table;
}

static const char *skip_blanks(const char *text) {
    return text + strspn(text, " \t\r\n");
}

bool cli_next_integer(const char **list, uint64_t *value) {
    const char *start = skip_blanks(*list);
    char *end = NULL;
    errno = 0;
    *value = strtoull(start, &end, 10);
    const char *rest = skip_blanks(end);
    bool more = rest[0] == ',' && rest[1] != '\0';
    if (!isdigit((unsigned char)*start) || errno != 0 || (*rest && !more))
        return false;
    *list = rest + more;
    return true;
}

size_t cli_count_integers(const char *list) {
    size_t count = 0;
    for (uint64_t value = 0; cli_next_integer(&list, &value);)
        count++;
    return count;
}

static bool are_integers(const cli_option *option, const char *text) {
    size_t count = 0;
    for (uint64_t value = 0; cli_next_integer(&text, &value); count++)
        if ((double)value < option->least || (double)value > option->most)
            return false;
    return *text == '\0' && (count == 1 || (count > 1 && option->kind == CLI_INTEGERS));
}

static bool is_real(const cli_option *option, const char *text) {
    char *end = NULL;
    double value = strtod(text, &end);
    return end != text && *end == '\0' && value >= option->least && value <= option->most;
}

/* 0 if the text is no size. */
static uint64_t bytes_in(const char *text) {
    static const char PREFIXES[] = "KMGT";
    char *unit = NULL;
    double bytes = strtod(text, &unit);
    const char *prefix = *unit ? strchr(PREFIXES, toupper((unsigned char)*unit)) : NULL;
    bool is_binary = prefix && unit[1] == 'i';
    unit += (prefix != NULL) + is_binary;
    unit += toupper((unsigned char)*unit) == 'B';
    for (const char *power = PREFIXES; prefix && power <= prefix; power++)
        bytes *= is_binary ? 1024 : 1000;
    return *unit == '\0' && bytes >= 1 && bytes <= 1e18 ? (uint64_t)bytes : 0;
}

static bool is_choice(const char *choices, const char *text) {
    for (;;) {
        size_t size = strcspn(choices, "|");
        if (size == strlen(text) && strncmp(choices, text, size) == 0)
            return true;
        if (!choices[size])
            return false;
        choices += size + 1;
    }
}

static pumice_status check_value(const cli_option *option, const char *text, pumice_error *err) {
    if (option->kind == CLI_CHOICE && !is_choice(option->value, text))
        return cli_usage_error(err, "--%s takes %s, not '%.60s'", option->name, option->value, text);
    if ((option->kind == CLI_INTEGER || option->kind == CLI_INTEGERS) && !are_integers(option, text))
        return cli_usage_error(err, "--%s takes %s from %.0f to %.0f, not '%.60s'", option->name,
                               option->kind == CLI_INTEGER ? "a whole number" : "comma-separated whole numbers",
                               option->least, option->most, text);
    if (option->kind == CLI_BYTES && bytes_in(text) == 0)
        return cli_usage_error(err, "--%s takes a size such as 500M, 6.5G or 8GiB, not '%.60s'", option->name, text);
    if (option->kind == CLI_REAL && !is_real(option, text))
        return cli_usage_error(err, "--%s takes a number from %g to %g, not '%.60s'", option->name, option->least,
                               option->most, text);
    return PUMICE_OK;
}

/* What getopt_long needs. Its codes are an option's letter, or FIRST_LONG_CODE plus its index. */
typedef struct getopt_tables {
    struct option words[CLI_MAX_OPTIONS + 1];
    char letters[2 * CLI_MAX_OPTIONS + 3];
} getopt_tables;

static getopt_tables getopt_tables_of(const cli_option_table *table) {
    getopt_tables tables = {.letters = "-:"};
    char *letter = tables.letters + strlen(tables.letters);
    for (size_t i = 0; i < table->count; i++) {
        const cli_option *option = table->options[i];
        int has_value = option->kind == CLI_FLAG ? no_argument : required_argument;
        tables.words[i] = (struct option){option->name, has_value, NULL, FIRST_LONG_CODE + (int)i};
        if (option->letter)
            *letter++ = option->letter;
        if (option->letter && has_value)
            *letter++ = ':';
    }
    return tables;
}

static const cli_option *option_of_code(const cli_option_table *table, int code) {
    for (size_t i = 0; i < table->count; i++)
        if (code == FIRST_LONG_CODE + (int)i || (code != 0 && code == table->options[i]->letter))
            return table->options[i];
    return NULL;
}

static pumice_status refuse_option(const cli_option_table *table, const char *last_word, pumice_error *err) {
    const cli_option *option = option_of_code(table, optopt);
    if (option)
        return cli_usage_error(err, "--%s %s", option->name,
                               option->kind == CLI_FLAG ? "takes no value" : "needs a value");
    if (optopt)
        return cli_usage_error(err, "there is no option -%c; put -- before text that starts with a dash",
                               isprint((unsigned char)optopt) ? optopt : '?');
    return cli_usage_error(err, "there is no option %.60s", last_word);
}

static pumice_status check_operands(const cli_command *command, const cli_arguments *arguments, pumice_error *err) {
    if (arguments->operand_count < command->least_operands)
        return cli_usage_error(err, "too few arguments: the form is 'pumice %s %s'", command->name, command->usage);
    if (arguments->operand_count > command->most_operands)
        return cli_usage_error(err, "'%.60s' is one argument too many; put quotes around text that has spaces",
                               arguments->operands[command->most_operands]);
    return PUMICE_OK;
}

pumice_status cli_parse(const cli_command *command, int argc, char **argv, cli_arguments *arguments,
                        pumice_error *err) {
    size_t most_options = 1; /* letters can share a word */
    for (int i = 0; i < argc; i++)
        most_options += argv[i][0] == '-' ? strlen(argv[i]) : 0;
    *arguments = (cli_arguments){.operands = calloc((size_t)argc + 1, sizeof(char *)),
                                 .given = calloc(most_options, sizeof(cli_given))};
    if (!arguments->operands || !arguments->given)
        return cli_memory_error(err);
    const cli_option_table table = cli_options_of(command);
    const getopt_tables tables = getopt_tables_of(&table);
    for (int code = 0; (code = getopt_long(argc, argv, tables.letters, tables.words, NULL)) != -1;) {
        const cli_option *option = option_of_code(&table, code);
        if (code == OPERAND_CODE) {
            arguments->operands[arguments->operand_count++] = optarg;
        } else if (option == &HELP) {
            arguments->wants_help = true;
            return PUMICE_OK;
        } else if (option) {
            const char *value = option->kind == CLI_FLAG ? "" : optarg;
            CLI_TRY(check_value(option, value, err));
            arguments->given[arguments->given_count++] = (cli_given){option, value};
        } else {
            return refuse_option(&table, argv[optind - 1], err);
        }
    }
    while (optind < argc)
        arguments->operands[arguments->operand_count++] = argv[optind++];
    return check_operands(command, arguments, err);
}

void cli_arguments_free(cli_arguments *arguments) {
    free((void *)arguments->operands);
    free(arguments->given);
}

const char *cli_rest_of_name(const char *name, const char *first_word) {
    size_t size = strcspn(name, " ");
    if (size != strlen(first_word) || strncmp(name, first_word, size) != 0)
        return NULL;
    return name + size + (name[size] == ' ');
}

cli_spelling cli_spell_option(const cli_option *option) {
    const char letter[] = {'-', option->letter, ',', ' ', '\0'};
    cli_spelling spelling;
    snprintf(spelling.text, sizeof spelling.text, "%s--%s%s%s", option->letter ? letter : "", option->name,
             option->value ? " " : "", option->value ? option->value : "");
    return spelling;
}

void cli_print_help(const cli_command *command) {
    printf("Usage: pumice %s %s\n\n%s\n\nOptions:\n", command->name, command->usage, command->summary);
    const cli_option_table table = cli_options_of(command);
    for (size_t i = 0; i < table.count; i++) {
        const cli_option *option = table.options[i];
        printf("  %*s%-*s %s\n", option->letter ? 0 : 4, "", option->letter ? 28 : 24, cli_spell_option(option).text,
               option->help);
    }
    for (size_t i = 0; i < CLI_MAX_EXAMPLES && command->examples[i]; i++)
        printf("%s  pumice %s %s\n", i ? "" : "\nExamples:\n", command->name, command->examples[i]);
}

const char *cli_text(const cli_arguments *arguments, const char *name) {
    for (size_t i = arguments->given_count; i > 0; i--)
        if (strcmp(arguments->given[i - 1].option->name, name) == 0)
            return arguments->given[i - 1].value;
    return NULL;
}

bool cli_flag(const cli_arguments *arguments, const char *name) {
    return cli_text(arguments, name) != NULL;
}

uint64_t cli_integer(const cli_arguments *arguments, const char *name, uint64_t fallback) {
    const char *text = cli_text(arguments, name);
    return text ? strtoull(text, NULL, 10) : fallback;
}

uint64_t cli_size(const cli_arguments *arguments, const char *name) {
    const char *text = cli_text(arguments, name);
    return text ? bytes_in(text) : 0;
}

double cli_real(const cli_arguments *arguments, const char *name, double fallback) {
    const char *text = cli_text(arguments, name);
    return text ? strtod(text, NULL) : fallback;
}
