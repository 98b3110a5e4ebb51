/* The command's parsers: .npy files, CSV records, requests to the server, and the answers that it parts. */
#define _POSIX_C_SOURCE 200809L
#include "base/memory.h"
#include "circuit/csv.h"
#include "fuzz.h"
#include "npy.h"
#include "serve/request.h"

#include <stdlib.h>
#include <string.h>

/* Calls as Qwen writes them, and reasoning. */
static const char TEMPLATE[] =
    "{{ tools | tojson }}{% for m in messages %}<s>{{ m.role }}\n{% if m.reasoning_content %}<think>"
    "{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}{% for call in m.tool_calls %}<tool_call>\n"
    "{\"name\": \"{{ call.function.name }}\", \"arguments\": {{ call.function.arguments | tojson }}}\n</tool_call>"
    "{% endfor %}</s>{% endfor %}<s>assistant\n";

static FILE *open_input(pm_mapping input) {
    FILE *stream = fmemopen((void *)input.bytes, input.size, "rb");
    CHECK(stream);
    return stream;
}

/* The header that is written for an array reads as that array. */
static void write_and_read(const cli_npy *array) {
    char header[CLI_NPY_HEADER_BYTES];
    FILE *stream = open_input((pm_mapping){(const uint8_t *)header, cli_npy_format_header(array, header)});
    cli_npy again;
    CHECK_OK(cli_npy_read_header(stream, "the written header", &again, &test_error));
    CHECK(again.kind == array->kind && again.item_size == array->item_size && again.rank == array->rank);
    CHECK(memcmp(again.shape, array->shape, sizeof again.shape) == 0);
    fclose(stream);
}

bool fuzz_npy(pm_mapping input) {
    FILE *stream = open_input(input);
    cli_npy array;
    bool accepted = fuzz_accepted(cli_npy_read_header(stream, "input", &array, &test_error));
    if (accepted) {
        write_and_read(&array);
        accepted = fuzz_accepted(cli_npy_check_size("input", &array, input.size - (size_t)ftell(stream), &test_error));
    }
    fclose(stream);
    return accepted;
}

/* The input's length picks the options. */
bool fuzz_csv(pm_mapping input) {
    static const pumice_cell_info sources[] = {{{-5000, 5000}}, {{-5, 5}}, {{0, 0x1p24, 1}}};
    pumice_circuit_info circuit = {.sources = sources, .source_count = input.size % 11 ? 3 : 1};
    cli_csv csv = {open_input(input), "input", &circuit, "\0\0\0.,"[input.size % 5], input.size % 7 == 0};
    float cells[PM_COUNT(sources)];
    bool accepted = true;
    for (bool found = true; accepted && found;)
        accepted = fuzz_accepted(cli_csv_read(&csv, cells, &found, &test_error));
    fclose(csv.stream);
    free(csv.bytes);
    return accepted;
}

static const serve_service *service(void) {
    static serve_service made = {.chat_template = TEMPLATE, .vocabulary = 258, .context = 4096, .capacity = 4};
    if (!made.tokenizer) {
        made.tokenizer = fuzz_byte_tokenizer();
        made.defaults = (pumice_generate_desc){.struct_size = sizeof made.defaults, .temperature = 1};
        CHECK_OK(serve_find_dialect(made.tokenizer, TEMPLATE, &made.dialect, &test_error));
        CHECK(made.dialect.calls && made.dialect.reasoning);
        CHECK_OK(pumice_token_index_create(made.tokenizer, &made.index, &test_error));
    }
    return &made;
}

bool fuzz_request(pm_mapping input) {
    serve_buffer body = {0};
    serve_append(&body, (const char *)input.bytes, input.size);
    CHECK(!body.failed);
    serve_request request = {0};
    bool is_chat = !strstr(body.bytes, "\"prompt\"");
    bool accepted = fuzz_accepted(serve_request_read(service(), &body, is_chat, &request, &test_error));
    CHECK(!accepted || request.job_count > 0);
    serve_request_free(&request);
    free(body.bytes);
    return accepted;
}

/* Each byte, after the kind of its part. */
static void note_part(void *parts, serve_part part, const char *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        pm_string_append(parts, (char[]){(char)part, bytes[i]}, 2);
}

static size_t part_answer(pm_mapping answer, size_t piece, pm_string *parts) {
    serve_shape shape = {service()->dialect, (serve_reasoning)(answer.size % 3), (const char *[]){"f", "find"}, 2};
    serve_parser parser = {&shape, note_part, parts};
    for (size_t start = 0; start < answer.size; start += piece)
        serve_parse(&parser, (const char *)answer.bytes + start, PM_MIN(piece, answer.size - start));
    serve_parse_end(&parser);
    free(parser.held.bytes);
    return parser.whole_calls;
}

/* How an answer is cut into pieces changes nothing. One with a call counts as accepted. */
bool fuzz_answer(pm_mapping input) {
    pm_string whole = {0}, cut = {0};
    size_t calls = part_answer(input, input.size, &whole);
    CHECK(part_answer(input, 1, &cut) == calls);
    CHECK(whole.size == cut.size && (whole.size == 0 || memcmp(whole.bytes, cut.bytes, whole.size) == 0));
    pm_free(whole.bytes);
    pm_free(cut.bytes);
    return calls > 0;
}
