#include "tables.h"

#include "files.h"
#include "numbers.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { NPY_FIRST_BYTE = 0x93, TEXT_BYTES = 1 << 16 };

static bool find_field_type(const cli_npy *array, pumice_field_type *type) {
    static const char *const names[] = {
        [PUMICE_FIELD_F32] = "f4", [PUMICE_FIELD_BOOL] = "b1", [PUMICE_FIELD_U8] = "u1",  [PUMICE_FIELD_I8] = "i1",
        [PUMICE_FIELD_U16] = "u2", [PUMICE_FIELD_I16] = "i2",  [PUMICE_FIELD_U32] = "u4", [PUMICE_FIELD_I32] = "i4",
        [PUMICE_FIELD_U64] = "u8", [PUMICE_FIELD_I64] = "i8"};
    for (*type = 0; *type < CLI_COUNT(names); ++*type)
        if (names[*type][0] == array->kind && (size_t)(names[*type][1] - '0') == array->item_size)
            return true;
    return false;
}

static pumice_status open_npy(cli_record_reader *reader, pumice_error *err) {
    const char *name = reader->csv.name;
    const cli_npy *array = &reader->array;
    CLI_TRY(cli_npy_read_header(reader->csv.stream, name, &reader->array, err));
    if (!find_field_type(array, &reader->field.type))
        return cli_fail(
            err, PUMICE_ERR_UNSUPPORTED,
            "%s: its type is %c%zu, and records are f32, integers or bools; save astype(numpy.float32) of it", name,
            array->kind, 8 * array->item_size);
    size_t cells = reader->field.count, width = 1, values = cli_npy_bytes(array) / array->item_size;
    for (size_t i = 1; i < array->rank; i++)
        width *= array->shape[i];
    if (array->rank > 1 && width != cells)
        return cli_fail(err, PUMICE_ERR_FORMAT, "%s: its rows have %zu values, and the circuit takes %zu", name, width,
                        cells);
    if (values % cells)
        return cli_fail(err, PUMICE_ERR_FORMAT, "%s: record %zu is partial: it has %zu of its %zu values", name,
                        values / cells, values % cells, cells);
    reader->record_bytes = cells * array->item_size;
    return PUMICE_OK;
}

pumice_status cli_records_open(cli_record_reader *reader, const char *path, const pumice_circuit_info *circuit,
                               char decimal, bool has_header, pumice_error *err) {
    *reader = (cli_record_reader){{NULL, cli_display_name(path), circuit, decimal, has_header},
                                  .field = {PUMICE_FIELD_F32, 0, circuit->source_count},
                                  .record_bytes = circuit->source_count * sizeof(float)};
    CLI_TRY(cli_open_input(path, &reader->csv.stream, err));
    int first = ungetc(getc(reader->csv.stream), reader->csv.stream);
    reader->is_npy = first == NPY_FIRST_BYTE || cli_has_extension(path, "npy");
    return reader->is_npy ? open_npy(reader, err) : PUMICE_OK;
}

static pumice_status read_npy(cli_record_reader *reader, size_t most, void *records, size_t *count, pumice_error *err) {
    FILE *stream = reader->csv.stream;
    size_t left = cli_npy_bytes(&reader->array) - reader->bytes_read, wanted = most * reader->record_bytes;
    size_t bytes = fread(records, 1, left < wanted ? left : wanted, stream);
    reader->bytes_read += bytes;
    *count = bytes / reader->record_bytes;
    if (*count == most)
        return PUMICE_OK;
    while (getc(stream) != EOF)
        reader->bytes_read++;
    if (ferror(stream))
        return cli_fail(err, PUMICE_ERR_IO, "%s: %s", reader->csv.name, strerror(errno));
    return cli_npy_check_size(reader->csv.name, &reader->array, reader->bytes_read, err);
}

pumice_status cli_records_read(cli_record_reader *reader, size_t most, void *records, uint64_t *lines, size_t *count,
                               pumice_error *err) {
    if (reader->is_npy)
        return read_npy(reader, most, records, count, err);
    bool found = true;
    for (*count = 0; *count < most && found; *count += found) {
        CLI_TRY(cli_csv_read(&reader->csv, (float *)records + *count * reader->field.count, &found, err));
        lines[*count] = reader->csv.line;
    }
    return PUMICE_OK;
}

void cli_records_close(cli_record_reader *reader) {
    cli_close_input(reader->csv.stream);
    free(reader->csv.bytes);
}

static const char *name_of(const cli_result_writer *writer) {
    return writer->path ? writer->path : "standard output";
}

static pumice_status put(const cli_result_writer *writer, const void *bytes, size_t size, pumice_error *err) {
    return fwrite(bytes, 1, size, writer->stream) == size ? PUMICE_OK : cli_write_error(err, name_of(writer));
}

/* At the start, and again when the count of records is known. */
static pumice_status put_npy_header(const cli_result_writer *writer, pumice_error *err) {
    char header[CLI_NPY_HEADER_BYTES];
    if (fseek(writer->stream, 0, SEEK_SET) != 0)
        return cli_write_error(err, name_of(writer));
    return put(writer, header, cli_npy_format_header(&writer->array, header), err);
}

pumice_status cli_results_open(cli_result_writer *writer, const char *path, size_t columns, pumice_error *err) {
    *writer = (cli_result_writer){stdout, .array = {'f', sizeof(float), 2, {0, columns}}};
    if (!path || strcmp(path, "-") == 0)
        return PUMICE_OK;
    writer->stream = NULL;
    writer->path = path;
    writer->is_npy = cli_has_extension(path, "npy");
    if (!cli_is_stream(path))
        CLI_TRY(cli_create_draft(path, &writer->draft, err));
    writer->stream = fopen(*writer->draft.text ? writer->draft.text : path, "wb");
    if (!writer->stream)
        return cli_write_error(err, path);
    return writer->is_npy ? put_npy_header(writer, err) : PUMICE_OK;
}

pumice_status cli_results_write(cli_result_writer *writer, const float *results, size_t count, pumice_error *err) {
    size_t columns = writer->array.shape[1];
    writer->array.shape[0] += count;
    if (writer->is_npy)
        return put(writer, results, count * columns * sizeof(float), err);
    char text[TEXT_BYTES + CLI_NUMBER_BYTES], *end = text;
    for (size_t record = 0; record < count; record++) {
        for (size_t column = 1; column <= columns; column++) {
            end = cli_format_number(end, *results++);
            *end++ = column < columns ? ',' : '\n';
            if (end - text >= TEXT_BYTES) {
                CLI_TRY(put(writer, text, (size_t)(end - text), err));
                end = text;
            }
        }
    }
    CLI_TRY(put(writer, text, (size_t)(end - text), err));
    return fflush(writer->stream) == 0 ? PUMICE_OK : cli_write_error(err, name_of(writer));
}

pumice_status cli_results_finish(cli_result_writer *writer, pumice_status status, pumice_error *err) {
    if (!writer->path)
        return status;
    if (status == PUMICE_OK && writer->is_npy)
        status = put_npy_header(writer, err);
    if (writer->stream && fclose(writer->stream) != 0 && status == PUMICE_OK)
        status = cli_write_error(err, writer->path);
    return *writer->draft.text ? cli_publish(&writer->draft, writer->path, status, err) : status;
}
