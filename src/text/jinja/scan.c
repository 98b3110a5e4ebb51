/* Source to tokens, with Jinja's whitespace control under trim_blocks and lstrip_blocks. */
#include "text/jinja/syntax.h"

#include "text/unicode.h"

#include <stdlib.h>

typedef struct scanner {
    jinja_run *run;
    pm_span source; /* followed by a NUL, so that looking ahead needs no bounds */
    size_t offset;
    jinja_token *tokens;
    size_t count, capacity;
} scanner;

/* Jinja reads every line ending as \n, and drops the last. */
static pm_span with_plain_line_endings(jinja_run *run, pm_span source) {
    if (source.size > PM_JINJA_MAX_SOURCE)
        JINJA_UNSUPPORTED(run, "the template has %zu bytes, and the limit is %d", source.size, PM_JINJA_MAX_SOURCE);
    char *bytes = JINJA_NEW(run, char, source.size + 1);
    size_t size = 0;
    for (size_t i = 0; i < source.size; i++)
        if (source.bytes[i] != '\n' || i == 0 || source.bytes[i - 1] != '\r')
            bytes[size++] = (char)(source.bytes[i] == '\r' ? '\n' : source.bytes[i]);
    if (size && bytes[size - 1] == '\n')
        bytes[--size] = '\0';
    return (pm_span){bytes, size};
}

static const char *here(const scanner *scan) {
    return scan->source.bytes + scan->offset;
}

static void advance(scanner *scan, size_t size) {
    for (; size; size--)
        scan->run->line += scan->source.bytes[scan->offset++] == '\n';
}

static void skip_spaces(scanner *scan) {
    while (scan->offset < scan->source.size && pm_jinja_is_space(pm_character_at(scan->source, scan->offset).code))
        advance(scan, pm_character_at(scan->source, scan->offset).size);
}

/* Makes a token of the next `size` bytes. */
static void take(scanner *scan, jinja_token_kind kind, size_t size, jinja_value value) {
    scan->tokens = pm_jinja_grow(scan->run, scan->tokens, scan->count, &scan->capacity, sizeof *scan->tokens);
    scan->tokens[scan->count++] = (jinja_token){kind, scan->run->line, {here(scan), size}, value};
    advance(scan, size);
}

static bool is_digit(char byte) {
    return byte >= '0' && byte <= '9';
}

static bool is_name_byte(char byte) {
    return is_digit(byte) || byte == '_' || (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z');
}

/* Appends what the escape after a backslash stands for, and returns its end. */
static const char *read_escape(jinja_run *run, const char *at, jinja_builder *out) {
    static const char LETTERS[] = "ntrabfv\\'\"", MEANINGS[] = "\n\t\r\a\b\f\v\\'\"";
    const char *letter = memchr(LETTERS, *at, sizeof LETTERS - 1);
    if (letter)
        pm_jinja_append_code(run, out, MEANINGS[letter - LETTERS], false);
    if (letter || *at == '\n')
        return at + 1;
    if (*at == 'N')
        JINJA_UNSUPPORTED(run, "the escape \\N is not supported");
    size_t width = *at == 'x' ? 2 : *at == 'u' ? 4 : *at == 'U' ? 8 : 0, size = 0;
    const char *first = width ? at + 1 : at;
    char digits[9] = "";
    for (; size < (width ? width : 3) && first[size] &&
           strchr(width ? "0123456789abcdefABCDEF" : "01234567", first[size]);
         size++)
        digits[size] = first[size];
    unsigned long code = size ? strtoul(digits, NULL, width ? 16 : 8) : '\\';
    if (size < width || code > 0x10FFFF)
        JINJA_WRONG(run, "the escape \\%c%s is not valid", *at, digits);
    pm_jinja_append_code(run, out, (int32_t)code, false);
    return first + size;
}

static void scan_string(scanner *scan) {
    const char *start = here(scan), *at = start + 1;
    jinja_builder text = {0};
    while (*at != *start) {
        if (at == scan->source.bytes + scan->source.size)
            JINJA_WRONG(scan->run, "a string is not closed");
        if (*at == '\\')
            at = read_escape(scan->run, at + 1, &text);
        else
            pm_jinja_append_span(scan->run, &text, (pm_span){at++, 1}, false);
    }
    take(scan, TOKEN_LITERAL, (size_t)(at + 1 - start), jinja_string(pm_jinja_contents(&text)));
}

static void scan_number(scanner *scan) {
    const char *start = here(scan);
    size_t size = strspn(start, "0123456789");
    /* In items.0.name the digits are an index. */
    bool has_fraction = start[-1] != '.' && start[size] == '.' && is_digit(start[size + 1]);
    char *end = NULL;
    double real = pm_parse_double(start, &end);
    if (has_fraction || start[size] == 'e' || start[size] == 'E')
        take(scan, TOKEN_LITERAL, (size_t)(end - start), jinja_float(real));
    else if (real <= JINJA_MAX_INTEGER && !is_name_byte(start[size]))
        take(scan, TOKEN_LITERAL, size, jinja_integer(strtoll(start, NULL, 10)));
    else
        JINJA_UNSUPPORTED(scan->run, "only decimal integers up to %g are supported", JINJA_MAX_INTEGER);
}

static void scan_name_or_sign(scanner *scan) {
    static const char *const PAIRS[] = {"==", "!=", "<=", ">=", "//", "**"};
    const char *at = here(scan);
    size_t size = 0;
    while (is_name_byte(at[size]))
        size++;
    if (size) {
        take(scan, TOKEN_NAME, size, (jinja_value){0});
        return;
    }
    size = *at && strchr("+-*/%~<>=.,:|()[]{}", *at);
    for (size_t i = 0; i < PM_COUNT(PAIRS); i++)
        size = strncmp(at, PAIRS[i], 2) == 0 ? 2 : size;
    if (size == 0)
        JINJA_WRONG(scan->run, "unexpected \"%.*s\"", (int)pm_character_at(scan->source, scan->offset).size, at);
    take(scan, TOKEN_SIGN, size, (jinja_value){0});
}

/* Passes the end of a tag if it is here, and the white space that goes with it. `closer` is its first byte. */
static bool close_tag(scanner *scan, char closer) {
    const char *at = here(scan);
    size_t has_control = *at == '-' || (*at == '+' && closer != '}');
    if (at[has_control] != closer || at[has_control + 1] != '}')
        return false;
    advance(scan, has_control);
    if (closer == '#')
        advance(scan, 2);
    else
        take(scan, TOKEN_SIGN, 2, (jinja_value){0});
    if (*at == '-')
        skip_spaces(scan);
    else if (!has_control && closer != '}' && *here(scan) == '\n')
        advance(scan, 1);
    return true;
}

static void scan_tag(scanner *scan) {
    char opener = here(scan)[1], closer = (char)(opener == '{' ? '}' : opener);
    uint32_t line = scan->run->line;
    if (opener == '#')
        advance(scan, 2);
    else
        take(scan, TOKEN_SIGN, 2, (jinja_value){0});
    advance(scan, *here(scan) == '-' || *here(scan) == '+');
    for (int braces = 0; skip_spaces(scan), braces > 0 || !close_tag(scan, closer);) {
        char byte = *here(scan);
        if (scan->offset == scan->source.size)
            JINJA_WRONG(scan->run, "the \"{%c\" of line %u is not closed", opener, line);
        if (opener == '#') {
            advance(scan, 1);
        } else if (byte == '"' || byte == '\'') {
            scan_string(scan);
        } else if (is_digit(byte)) {
            scan_number(scan);
        } else {
            braces += (byte == '{') - (byte == '}');
            scan_name_or_sign(scan);
        }
    }
}

/* Where the data before the tag at `tag` ends, once the tag has taken its white space. */
static size_t end_of_data(const scanner *scan, size_t tag) {
    const char *bytes = scan->source.bytes;
    bool strips_all = bytes[tag + 2] == '-';
    if (!strips_all && (bytes[tag + 1] == '{' || bytes[tag + 2] == '+'))
        return tag;
    size_t end = tag;
    while (end > scan->offset && (strips_all || bytes[end - 1] != '\n') &&
           pm_jinja_is_space(pm_character_before(scan->source, end).code))
        end -= pm_character_before(scan->source, end).size;
    return strips_all || end == 0 || bytes[end - 1] == '\n' ? end : tag;
}

const jinja_token *pm_jinja_scan(jinja_run *run, pm_span source) {
    scanner scan = {run, with_plain_line_endings(run, source)};
    const char *bytes = scan.source.bytes;
    while (scan.offset < scan.source.size) {
        size_t tag = scan.offset;
        while (tag < scan.source.size && (bytes[tag] != '{' || !bytes[tag + 1] || !strchr("{%#", bytes[tag + 1])))
            tag++;
        pm_span data = {here(&scan), (tag < scan.source.size ? end_of_data(&scan, tag) : tag) - scan.offset};
        if (data.size)
            take(&scan, TOKEN_DATA, data.size, jinja_word(data));
        advance(&scan, tag - scan.offset);
        if (tag < scan.source.size)
            scan_tag(&scan);
    }
    take(&scan, TOKEN_END, 0, (jinja_value){0});
    return scan.tokens;
}
