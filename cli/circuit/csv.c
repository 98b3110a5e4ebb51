#include "csv.h"

#include "files.h"
#include "numbers.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 1 << 18, MOST_LINE_BYTES = 1 << 25, SHOWN_BYTES = 40 };

#define FAIL(csv, err, format, ...) \
    cli_fail(err, PUMICE_ERR_FORMAT, "%s: line %" PRIu64 ": " format, (csv)->name, (csv)->line, __VA_ARGS__)
#define SHOWN(text) (int)(span_size(text) < SHOWN_BYTES ? span_size(text) : SHOWN_BYTES), (text).start

static size_t span_size(cli_span text) {
    return (size_t)(text.end - text.start);
}

static pumice_status refill(cli_csv *csv, pumice_error *err) {
    bool is_first = !csv->bytes;
    size_t kept = csv->end - csv->start;
    if (kept >= MOST_LINE_BYTES)
        return FAIL(csv, err, "it is longer than the limit of %d bytes, or a quote is not closed", MOST_LINE_BYTES);
    if (is_first || kept == csv->capacity) {
        size_t capacity = is_first ? FIRST_CAPACITY : 2 * kept;
        char *grown = realloc(csv->bytes, capacity);
        if (!grown)
            return cli_memory_error(err);
        csv->bytes = grown;
        csv->capacity = capacity;
    }
    memmove(csv->bytes, csv->bytes + csv->start, kept);
    csv->end = kept + fread(csv->bytes + kept, 1, csv->capacity - kept, csv->stream);
    csv->start = is_first ? cli_byte_order_mark_size(csv->bytes, csv->end) : 0;
    if (ferror(csv->stream))
        return cli_fail(err, PUMICE_ERR_IO, "%s: %s", csv->name, strerror(errno));
    if (is_first && memchr(csv->bytes, '\0', csv->end))
        return FAIL(csv, err, "%s",
                    "it has NUL bytes, so it is UTF-16, a workbook or no text; save it as CSV in UTF-8");
    return PUMICE_OK;
}

static bool is_separator(char letter) {
    return letter == ',' || letter == ';' || letter == '\t';
}

/* The first line break outside quotes, or the end. Quotes open only at the start of a cell. */
static const char *end_of_line(const char *start, const char *end, uint64_t *breaks, bool *is_quoted) {
    const char *at = start;
    for (bool was_quoted = false; at < end; at++) {
        if ((unsigned char)*at > '"')
            continue;
        if (*at == '"' && (*is_quoted || at == start || is_separator(at[-1]) || (was_quoted && at[-1] == '"')))
            *is_quoted = !*is_quoted;
        was_quoted |= *is_quoted;
        if ((*at == '\n' || *at == '\r') && !*is_quoted)
            break;
        *breaks += *at == '\n';
    }
    return at;
}

/* Leaves `line` without a start at the file's end. */
static pumice_status next_line(cli_csv *csv, cli_span *line, pumice_error *err) {
    *line = (cli_span){0};
    csv->line = csv->lines_taken + 1;
    if (!csv->bytes)
        CLI_TRY(refill(csv, err));
    for (;;) {
        uint64_t breaks = 1;
        bool is_quoted = false;
        const char *start = csv->bytes + csv->start, *end = csv->bytes + csv->end;
        const char *stop = end_of_line(start, end, &breaks, &is_quoted);
        if (end - stop < 2 && !feof(csv->stream)) {
            CLI_TRY(refill(csv, err));
            continue;
        }
        if (is_quoted)
            return FAIL(csv, err, "%s", "a quote is not closed");
        if (start < end)
            *line = (cli_span){start, stop};
        csv->start += (size_t)(stop - start) + (stop < end) + (end - stop >= 2 && memcmp(stop, "\r\n", 2) == 0);
        csv->lines_taken += breaks;
        return PUMICE_OK;
    }
}

static cli_span trimmed(cli_span text) {
    while (text.start < text.end && (*text.start == ' ' || *text.start == '\t'))
        text.start++;
    while (text.start < text.end && (text.end[-1] == ' ' || text.end[-1] == '\t'))
        text.end--;
    return text;
}

/* Takes a cell off the line, without its spaces and quotes. */
static cli_span next_cell(cli_span *line, char separator) {
    const char *at = line->start;
    for (bool is_quoted = false; at < line->end && (is_quoted || *at != separator); at++)
        is_quoted ^= *at == '"';
    cli_span cell = trimmed((cli_span){line->start, at});
    line->start = at + (at < line->end);
    if (span_size(cell) >= 2 && *cell.start == '"' && cell.end[-1] == '"')
        cell = trimmed((cli_span){cell.start + 1, cell.end - 1});
    return cell;
}

/* Numbers may hold commas, so those separate only where nothing else does. */
static char separator_of(const cli_csv *csv, cli_span line) {
    for (const char *candidate = ";\t"; *candidate; candidate++) {
        cli_span rest = line;
        (void)next_cell(&rest, *candidate);
        if (rest.start < line.end || (*candidate == ';' && line.end[-1] == ';'))
            return *candidate;
    }
    return csv->decimal == ',' && csv->circuit->source_count == 1 ? ';' : ',';
}

typedef struct census {
    size_t cells; /* up to the last that is not empty */
    size_t values;
} census;

static census count_cells(cli_span line, char separator) {
    census found = {0};
    for (size_t column = 1; line.start < line.end; column++) {
        cli_span cell = next_cell(&line, separator);
        found.cells = cell.start < cell.end ? column : found.cells;
        found.values += cli_looks_like_value(cell);
    }
    return found;
}

/* The N of a name such as "cell N", as the command describes a circuit, or else -1. */
static float cell_named(cli_span name) {
    const char *at = name.start;
    for (const char *word = "cell"; *word; word++, at++)
        if (at == name.end || tolower((unsigned char)*at) != *word)
            return -1;
    at += at < name.end && (*at == ' ' || *at == '_');
    float number;
    return cli_parse_small_integer((cli_span){at, name.end}, &number) ? number : -1;
}

/* A .hwc file has no names for its cells, so only their numbers can show a wrong order. */
static pumice_status take_header(cli_csv *csv, cli_span line, pumice_error *err) {
    for (float highest = -1; line.start < line.end;) {
        float number = cell_named(next_cell(&line, csv->separator));
        if (number >= 0 && number <= highest)
            return FAIL(csv, err, "it names cell %.0f after cell %.0f, and the columns must be in the cells' order",
                        number, highest);
        highest = fmaxf(highest, number);
    }
    csv->has_header = true;
    cli_notice("%s: line %" PRIu64
               " is passed over as a header; the columns are the cells in order, whatever it calls them",
               csv->name, csv->line);
    return PUMICE_OK;
}

/* Whether the line is 0, 1, 2 and so on, which is how pandas heads columns that have no names. */
static bool counts_columns(const cli_csv *csv, cli_span line) {
    float number;
    for (uint32_t column = 0; column < csv->circuit->source_count; column++)
        if (!cli_parse_small_integer(next_cell(&line, csv->separator), &number) || number != (float)column)
            return false;
    return csv->circuit->source_count > 1;
}

/* Before the first record, lines of words are passed over: short ones as titles, and one of full width as a header.
 * Any other line starts the records. */
static pumice_status read_heading(cli_csv *csv, cli_span line, pumice_error *err) {
    if (span_size(line) == strlen("sep=;") && memcmp(line.start, "sep=", 4) == 0 && is_separator(line.end[-1])) {
        csv->separator = line.end[-1];
        csv->is_separator_known = true;
        return PUMICE_OK;
    }
    if (!csv->is_separator_known)
        csv->separator = separator_of(csv, line);
    census found = count_cells(line, csv->separator);
    bool is_full = found.cells >= csv->circuit->source_count;
    if (is_full && !csv->has_header && (found.values == 0 || csv->must_have_header))
        return take_header(csv, line, err);
    csv->has_records = is_full || found.values > 0;
    if (found.cells > 0 && !csv->has_records)
        cli_notice("%s: line %" PRIu64 " has no numbers, and is passed over as a title", csv->name, csv->line);
    if (!csv->has_header && counts_columns(csv, line))
        cli_notice("%s: line %" PRIu64 " counts from 0, and is read as a record; if it is a header, give --header",
                   csv->name, csv->line);
    return PUMICE_OK;
}

/* The first certain mark in the whole lines at hand, from this record on, or 0. */
static char find_decimal_mark(const cli_csv *csv) {
    for (const char *start = csv->record, *end = csv->bytes + csv->end; start < end;) {
        uint64_t breaks = 0;
        bool is_quoted = false, is_certain;
        cli_span line = {start, end_of_line(start, end, &breaks, &is_quoted)};
        if (line.end == end && !feof(csv->stream))
            break;
        start = line.end + (line.end < end);
        while (line.start < line.end) {
            char mark = cli_decimal_mark_of(next_cell(&line, csv->separator), &is_certain);
            if (is_certain)
                return mark;
        }
    }
    return 0;
}

/* Chooses the decimal mark of a number such as 1,234, whose mark may as well group thousands. */
static pumice_status settle_mark(cli_csv *csv, cli_span cell, uint32_t column, char *mark, pumice_error *err) {
    if (!csv->decimal && !csv->has_looked_ahead)
        csv->decimal = find_decimal_mark(csv);
    csv->has_looked_ahead = true;
    if (!csv->decimal && *mark == '.' && csv->separator != ';') {
        csv->assumed_point_line = csv->assumed_point_line ? csv->assumed_point_line : csv->line;
        return PUMICE_OK;
    }
    cli_number grouped;
    pumice_interval range = csv->circuit->sources[column].range;
    if (csv->decimal)
        *mark = csv->decimal;
    else if (cli_parse_number(cell, *mark == '.' ? ',' : '.', &grouped) && grouped.wide >= range.least &&
             grouped.wide <= range.most)
        return FAIL(csv, err, "column %u: %.*s may have decimals or mean %.0f; say which with --decimal point or comma",
                    column + 1, SHOWN(cell), grouped.wide);
    return PUMICE_OK;
}

static pumice_status read_cell(cli_csv *csv, cli_span cell, uint32_t column, float *value, pumice_error *err) {
    if (cli_parse_small_integer(cell, value))
        return PUMICE_OK;
    if (cell.start == cell.end)
        return FAIL(csv, err, "column %u is empty", column + 1);
    bool is_certain;
    char mark = cli_decimal_mark_of(cell, &is_certain);
    if (mark && !is_certain)
        CLI_TRY(settle_mark(csv, cell, column, &mark, err));
    cli_number number;
    if (!cli_parse_number(cell, mark, &number))
        return FAIL(csv, err, "column %u: '%.*s' is not a number", column + 1, SHOWN(cell));
    if (is_certain && csv->decimal && mark != csv->decimal)
        return FAIL(csv, err, "column %u: the decimal mark of %.*s is '%c', and this file's is '%c'", column + 1,
                    SHOWN(cell), mark, csv->decimal);
    if (is_certain && mark == ',' && csv->assumed_point_line)
        return FAIL(csv, err,
                    "column %u: %.*s shows a decimal comma, and line %" PRIu64
                    " was read with a decimal point; say which with --decimal point or comma",
                    column + 1, SHOWN(cell), csv->assumed_point_line);
    if (is_certain)
        csv->decimal = mark;
    /* Rounding to f32 must not put a number on its grid. */
    pumice_interval range = csv->circuit->sources[column].range;
    if (range.step >= 1 && fabs(number.wide) < 0x1p25 && number.wide != number.value)
        return FAIL(csv, err, "cell %u: %.*s is not an f32 on its grid, the multiples of %.9g from %.9g to %.9g",
                    column, SHOWN(cell), range.step, range.least, range.most);
    *value = number.value;
    return PUMICE_OK;
}

/* A line without values, such as ";;;", is no record. */
static pumice_status read_record(cli_csv *csv, cli_span line, float *cells, bool *found, pumice_error *err) {
    uint32_t wanted = csv->circuit->source_count, column = 0;
    cli_span rest = line;
    pumice_status status = PUMICE_OK;
    for (; column < wanted && rest.start < rest.end && status == PUMICE_OK; column++)
        status = read_cell(csv, next_cell(&rest, csv->separator), column, &cells[column], err);
    bool is_whole = status == PUMICE_OK && column == wanted && rest.start == rest.end;
    size_t count = is_whole ? wanted : count_cells(line, csv->separator).cells;
    *found = count > 0;
    if (count == 0 || count == wanted)
        return count ? status : PUMICE_OK;
    bool may_be_decimals = count > wanted && csv->separator == ',';
    return FAIL(csv, err, "it has %zu values separated by '%s', and the circuit takes %u%s", count,
                csv->separator == '\t'  ? "\\t"
                : csv->separator == ';' ? ";"
                                        : ",",
                wanted, may_be_decimals ? "; decimal commas need semicolons between values, or --decimal comma" : "");
}

pumice_status cli_csv_read(cli_csv *csv, float *cells, bool *found, pumice_error *err) {
    for (*found = false; !*found;) {
        cli_span line;
        CLI_TRY(next_line(csv, &line, err));
        if (!line.start)
            return PUMICE_OK;
        if (line.start < line.end && !csv->has_records)
            CLI_TRY(read_heading(csv, line, err));
        csv->record = line.start;
        if (csv->has_records)
            CLI_TRY(read_record(csv, line, cells, found, err));
    }
    return PUMICE_OK;
}
