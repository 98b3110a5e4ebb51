#include "numbers.h"

#include <ctype.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_NUMBER_BYTES = 400, GROUP_DIGITS = 3 };

static bool is_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

static bool is_mark(char letter) {
    return letter == '.' || letter == ',';
}

static long digits_from(const char *at, const char *end) {
    long count = 0;
    while (at + count < end && is_digit(at[count]))
        count++;
    return count;
}

static cli_span without_sign(cli_span text) {
    text.start += text.start < text.end && (*text.start == '-' || *text.start == '+');
    return text;
}

static bool is_word(cli_span text, const char *lower_case) {
    while (text.start < text.end && *lower_case && tolower((unsigned char)*text.start) == *lower_case) {
        text.start++;
        lower_case++;
    }
    return text.start == text.end && !*lower_case;
}

bool cli_parse_small_integer(cli_span text, float *value) {
    const char *at = without_sign(text).start;
    if (at == text.end || text.end - at > 7)
        return false;
    int32_t size = 0;
    for (; at < text.end; at++) {
        if (!is_digit(*at))
            return false;
        size = size * 10 + (*at - '0');
    }
    *value = *text.start == '-' ? -(float)size : (float)size;
    return true;
}

/* Whether the text starts as 1,234 does. */
static bool starts_with_group(cli_span text, char mark) {
    long first = digits_from(text.start, text.end);
    const char *after = text.start + first;
    return first >= 1 && first <= GROUP_DIGITS && *text.start != '0' && after < text.end && *after == mark &&
           digits_from(after + 1, text.end) == GROUP_DIGITS;
}

bool cli_parse_number(cli_span text, char decimal, cli_number *number) {
    if (is_word(text, "true") || is_word(text, "false")) {
        number->wide = number->value = is_word(text, "true");
        return true;
    }
    if (text.start == text.end || text.end - text.start > MOST_NUMBER_BYTES)
        return false;
    char plain[MOST_NUMBER_BYTES + 1], *to = plain, *end = NULL, grouping = decimal == ',' ? '.' : ',';
    bool may_group = starts_with_group(without_sign(text), grouping);
    for (const char *at = text.start; at < text.end; at++) {
        if (*at != grouping)
            *to++ = (char)(*at == decimal ? '.' : *at);
        else if (!may_group || digits_from(at + 1, text.end) != GROUP_DIGITS)
            return false;
        may_group &= *at != decimal && !isalpha((unsigned char)*at);
    }
    *to = '\0';
    number->value = strtof(plain, &end);
    number->wide = strtod(plain, NULL);
    return end == to;
}

bool cli_looks_like_value(cli_span text) {
    static const char *const words[] = {"true", "false", "nan", "inf", "infinity", "na", "n/a", "null", "none"};
    text = without_sign(text);
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (is_word(text, words[i]))
            return true;
    bool has_digit = false, has_letter = false;
    for (const char *at = text.start; at < text.end; at++) {
        has_digit |= is_digit(*at);
        has_letter |= isalpha((unsigned char)*at) != 0;
    }
    bool is_sheet_error = text.end - text.start > 1 && *text.start == '#' && isupper((unsigned char)text.start[1]);
    return is_sheet_error || (has_digit && (!has_letter || is_digit(*text.start) || is_mark(*text.start)));
}

char cli_decimal_mark_of(cli_span text, bool *is_certain) {
    text = without_sign(text);
    char first = 0, last = 0;
    int count = 0;
    for (const char *at = text.start; at < text.end; at++) {
        if (!is_mark(*at))
            continue;
        last = *at;
        if (count++ == 0)
            first = last;
    }
    *is_certain = count > 1 || (count == 1 && !(starts_with_group(text, last) && text.end[-1 - GROUP_DIGITS] == last &&
                                                digits_from(text.end - GROUP_DIGITS, text.end) == GROUP_DIGITS));
    if (count > 1 && first == last)
        return last == '.' ? ',' : '.';
    return last;
}

char *cli_format_number(char *text, float value) {
    float size = fabsf(value);
    if (size != 0 && (size < 1e-4F || size >= 1e15F))
        return text + snprintf(text, CLI_NUMBER_BYTES, "%.9g", value);
    /* The fewest decimals that do. The powers of ten, and the digits as a whole, are exact in a double. */
    int decimals = 0, count = 0;
    uint64_t digits = (uint64_t)size;
    for (double power = 1; (float)((double)digits / power) != size; decimals++) {
        power *= 10;
        digits = (uint64_t)llround(size * power);
    }
    char reversed[CLI_NUMBER_BYTES];
    for (; digits > 0 || count <= decimals; digits /= 10)
        reversed[count++] = (char)('0' + digits % 10);
    if (signbit(value))
        *text++ = '-';
    while (count > 0) {
        if (count == decimals)
            *text++ = '.';
        *text++ = reversed[--count];
    }
    return text;
}
