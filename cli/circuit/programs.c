#include "programs.h"

#include "statistics.h"

#include <string.h>

enum { TEXT_BYTES = 32, BLOCK_BYTES = 64, DIGEST_BYTES = 20, MOST_RECORD_BYTES = 3 * BLOCK_BYTES };
static const char NEEDLE[] = "the";
enum { NEEDLE_BYTES = sizeof NEEDLE - 1 };

static pumice_wire number(pumice_wire beside, int64_t value) {
    return pumice_wire_integer(beside.builder, value);
}

/* Where the needle first starts, or TEXT_BYTES. */
static void build_search(const cli_program *program, const pumice_wire *text, pumice_wire *result) {
    (void)program;
    *result = number(*text, TEXT_BYTES);
    for (int start = TEXT_BYTES - NEEDLE_BYTES; start >= 0; start--) {
        pumice_wire matches = pumice_wire_bool(text->builder, true);
        for (int i = 0; i < NEEDLE_BYTES; i++)
            matches = pumice_wire_and(matches, pumice_wire_equal(text[start + i], number(*text, NEEDLE[i])));
        *result = pumice_wire_select(matches, number(*text, start), *result);
    }
}

static void compute_search(const cli_program *program, const uint8_t *text, uint8_t *result) {
    (void)program;
    for (*result = 0; *result <= TEXT_BYTES - NEEDLE_BYTES; ++*result)
        if (memcmp(text + *result, NEEDLE, NEEDLE_BYTES) == 0)
            return;
    *result = TEXT_BYTES;
}

static const uint32_t SHA1_START[] = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0};
static const uint32_t SHA1_ROUNDS[] = {0x5a827999, 0x6ed9eba1, 0x8f1bbcdc, 0xca62c1d6};

/* A wire holds 24 bits, so a u32 is two halves. */
typedef struct word {
    pumice_wire high, low;
} word;

static word constant(pumice_wire beside, uint32_t value) {
    return (word){number(beside, value >> 16), number(beside, value & 0xffff)};
}

static word both(pumice_wire (*gate)(pumice_wire, pumice_wire), word a, word b) {
    return (word){gate(a.high, b.high), gate(a.low, b.low)};
}

static word xor_words(word a, word b) {
    return both(pumice_wire_bit_xor, a, b);
}

static word and_words(word a, word b) {
    return both(pumice_wire_bit_and, a, b);
}

static pumice_wire bits_of(pumice_wire value, int lowest, int count) {
    return pumice_wire_bit_and(pumice_wire_shift_right(value, number(value, lowest)), number(value, (1 << count) - 1));
}

static pumice_wire append_bits(pumice_wire top, pumice_wire bottom, int bottom_bits) {
    return pumice_wire_bit_or(pumice_wire_shift_left(top, number(top, bottom_bits)), bottom);
}

static word rotate_word(word a, int by) {
    if (by >= 16)
        return rotate_word((word){a.low, a.high}, by - 16);
    return (word){append_bits(bits_of(a.high, 0, 16 - by), bits_of(a.low, 16 - by, by), by),
                  append_bits(bits_of(a.low, 0, 16 - by), bits_of(a.high, 16 - by, by), by)};
}

static word add_words(const word *terms, size_t count) {
    word sum = terms[0];
    for (size_t i = 1; i < count; i++)
        sum = both(pumice_wire_add, sum, terms[i]);
    return (word){bits_of(pumice_wire_add(sum.high, bits_of(sum.low, 16, 8)), 0, 16), bits_of(sum.low, 0, 16)};
}

static word mix_words(int round, word b, word c, word d) {
    if (round < 20)
        return xor_words(d, and_words(b, xor_words(c, d)));
    if (round / 20 == 2)
        return xor_words(c, and_words(xor_words(b, c), xor_words(c, d)));
    return xor_words(b, xor_words(c, d));
}

static void build_block(const pumice_wire *bytes, word *state) {
    word w[80], v[5];
    memcpy(v, state, sizeof v);
    for (int i = 0; i < 80; i++) {
        if (i < 16)
            w[i] = (word){append_bits(bytes[4 * i], bytes[4 * i + 1], 8),
                          append_bits(bytes[4 * i + 2], bytes[4 * i + 3], 8)};
        else
            w[i] = rotate_word(xor_words(xor_words(w[i - 3], w[i - 8]), xor_words(w[i - 14], w[i - 16])), 1);
        word terms[] = {constant(*bytes, SHA1_ROUNDS[i / 20]), w[i], v[4], mix_words(i, v[1], v[2], v[3]),
                        rotate_word(v[0], 5)};
        const word next[] = {add_words(terms, 5), v[0], rotate_word(v[1], 30), v[2], v[3]};
        memcpy(v, next, sizeof v);
    }
    for (int i = 0; i < 5; i++)
        state[i] = add_words((word[]){state[i], v[i]}, 2);
}

static void build_sha1(const cli_program *program, const pumice_wire *message, pumice_wire *digest) {
    word state[5];
    for (int i = 0; i < 5; i++)
        state[i] = constant(*message, SHA1_START[i]);
    for (uint32_t block = 0; block < program->blocks; block++)
        build_block(message + block * BLOCK_BYTES, state);
    for (int i = 0; i < DIGEST_BYTES; i++)
        digest[i] = bits_of(i % 4 < 2 ? state[i / 4].high : state[i / 4].low, i % 2 ? 0 : 8, 8);
}

static uint32_t rotate(uint32_t value, int by) {
    return value << by | value >> (32 - by);
}

static void compute_block(const uint8_t *bytes, uint32_t *state) {
    uint32_t w[80], a = state[0], b = state[1], c = state[2], d = state[3], e = state[4];
    for (int i = 0; i < 16; i++, bytes += 4)
        w[i] = (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
    for (int i = 0; i < 80; i++) {
        if (i >= 16)
            w[i] = rotate(w[i - 3] ^ w[i - 8] ^ w[i - 14] ^ w[i - 16], 1);
        uint32_t mixed = i < 20 ? (b & c) | (~b & d) : i / 20 == 2 ? (b & c) | (b & d) | (c & d) : b ^ c ^ d;
        uint32_t next = rotate(a, 5) + mixed + e + SHA1_ROUNDS[i / 20] + w[i];
        e = d;
        d = c;
        c = rotate(b, 30);
        b = a;
        a = next;
    }
    const uint32_t added[] = {a, b, c, d, e};
    for (int i = 0; i < 5; i++)
        state[i] += added[i];
}

static void compute_sha1(const cli_program *program, const uint8_t *message, uint8_t *digest) {
    uint32_t state[5];
    memcpy(state, SHA1_START, sizeof state);
    for (uint32_t block = 0; block < program->blocks; block++)
        compute_block(message + block * BLOCK_BYTES, state);
    for (int i = 0; i < DIGEST_BYTES; i++)
        digest[i] = (uint8_t)(state[i / 4] >> (24 - 8 * (i % 4)));
}

const cli_program *cli_find_program(const char *name) {
    static const cli_program programs[] = {
        {"search", "Where \"the\" first starts in 32 bytes, or 32", TEXT_BYTES, 1, 0, build_search, compute_search},
        {"sha1", "SHA-1 of one padded block", BLOCK_BYTES, DIGEST_BYTES, 1, build_sha1, compute_sha1},
        {"sha1x3", "SHA-1 of three padded blocks", MOST_RECORD_BYTES, DIGEST_BYTES, 3, build_sha1, compute_sha1},
    };
    for (size_t i = 0; i < sizeof programs / sizeof *programs; i++)
        if (strcmp(programs[i].name, name) == 0)
            return &programs[i];
    return NULL;
}

pumice_status cli_program_compile(const cli_program *program, pumice_circuit_desc desc, pumice_circuit **circuit,
                                  pumice_error *err) {
    pumice_circuit_builder *builder = NULL;
    pumice_status status = pumice_circuit_builder_create(&builder, err);
    if (status != PUMICE_OK)
        return status;
    pumice_wire record[MOST_RECORD_BYTES], result[DIGEST_BYTES];
    for (size_t i = 0; i < program->record_bytes; i++)
        record[i] = pumice_wire_source(builder, PUMICE_WIRE_INTEGER, (pumice_interval){0, UINT8_MAX});
    program->build(program, record, result);
    desc.description = program->description;
    status = pumice_circuit_compile(builder, result, program->result_bytes, &desc, circuit, err);
    pumice_circuit_builder_destroy(builder);
    return status;
}

void cli_program_fill(const cli_program *program, uint8_t *records, size_t count, uint64_t seed) {
    for (size_t i = 0; i < count * program->record_bytes; i++) {
        uint32_t bits = cli_random(&seed);
        bool is_letter = program->build == build_search && bits >> 8 & 7;
        records[i] = is_letter ? (uint8_t)NEEDLE[(bits >> 16) % NEEDLE_BYTES] : (uint8_t)bits;
    }
}
