/* Splits source text into tokens, and tells template brackets from comparisons by the standard's rule. */
#include "wgsl/lexer.h"

#include "wgsl/constant.h"

#include <string.h>
#include <utf8proc.h>

/* clang-format off */
static const char *const spellings[] = {
    "+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>",
    "==", "!=", "<", "<=", ">", ">=",
    "&&", "||", "!", "~", "=", "++", "--", "->", "@", ".", ",", ":", ";", "(", ")", "[", "]", "{", "}",
    "_", "alias", "break", "case", "const", "const_assert", "continue", "continuing", "default", "diagnostic",
    "discard", "else", "enable", "false", "fn", "for", "if", "let", "loop", "override", "requires", "return",
    "struct", "switch", "true", "var", "while",
    "a name", "a number", "an assignment", "<", ">", "the end of the source"};
/* clang-format on */
_Static_assert(PM_COUNT(spellings) == TOKEN_END + 1, "one spelling for each token");

/* A `<` after a name, which opens a template list if a `>` follows at the same depth of brackets. */
typedef struct candidate {
    size_t token;
    uint32_t depth;
} candidate;

typedef struct lexer {
    wgsl_compiler *compiler;
    pm_span text;
    size_t cursor;
    wgsl_position fixed_position;
    PM_LIST(wgsl_token) tokens;
    PM_LIST(candidate) candidates;
    uint32_t depth;
} lexer;

const char *pm_wgsl_spelling(wgsl_token_kind kind) {
    return spellings[kind];
}

size_t pm_wgsl_first_byte(pm_span text) {
    return text.size >= 3 && !memcmp(text.bytes, "\xef\xbb\xbf", 3) ? 3 : 0;
}

wgsl_name *pm_wgsl_name(wgsl_compiler *compiler, pm_span text) {
    size_t address;
    if (pm_map_get(&compiler->names, text, &address))
        return (wgsl_name *)address; /* NOLINT(performance-no-int-to-ptr): the map holds integers */
    char *copy = memcpy(WGSL_NEW(compiler, char, text.size + 1), text.bytes, text.size);
    wgsl_name *name = WGSL_NEW(compiler, wgsl_name, 1);
    *name = (wgsl_name){.text = copy, .kind = TOKEN_NAME};
    for (wgsl_token_kind kind = TOKEN_UNDERSCORE; kind < TOKEN_NAME; kind++)
        if (spellings[kind][0] == copy[0] && !strcmp(spellings[kind], copy))
            name->kind = kind;
    pm_wgsl_remember(compiler, &compiler->names, (pm_span){copy, text.size}, (size_t)name);
    return name;
}

static wgsl_position here(const lexer *lex) {
    return lex->fixed_position == WGSL_NOWHERE ? (wgsl_position)lex->cursor : lex->fixed_position;
}

/* The byte that lies `ahead` of the cursor, or 0 past the end. */
static int peek(const lexer *lex, size_t ahead) {
    return lex->cursor + ahead < lex->text.size ? (unsigned char)lex->text.bytes[lex->cursor + ahead] : 0;
}

static int32_t peek_character(const lexer *lex, size_t *size) {
    int32_t character = peek(lex, 0);
    *size = 1;
    if (character < 0x80)
        return character;
    utf8proc_ssize_t read = utf8proc_iterate((const uint8_t *)lex->text.bytes + lex->cursor,
                                             (utf8proc_ssize_t)(lex->text.size - lex->cursor), &character);
    if (read < 0)
        return -1;
    *size = (size_t)read;
    return character;
}

static bool is_line_break(int32_t character) {
    return (character >= '\n' && character <= '\r') || character == 0x85 || character == 0x2028 || character == 0x2029;
}

static bool is_digit(int character) {
    return character >= '0' && character <= '9';
}

static bool is_hex_digit(int character) {
    return is_digit(character) || ((character | 0x20) >= 'a' && (character | 0x20) <= 'f');
}

static bool is_name_character(int32_t character, bool first) {
    if (character < 0x80)
        return ((character | 0x20) >= 'a' && (character | 0x20) <= 'z') || character == '_' ||
               (!first && is_digit(character));
    utf8proc_category_t category = utf8proc_category(character);
    if ((category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO) || category == UTF8PROC_CATEGORY_NL)
        return true;
    return !first && (category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_MC ||
                      category == UTF8PROC_CATEGORY_ND || category == UTF8PROC_CATEGORY_PC);
}

static void skip_block_comment(lexer *lex) {
    wgsl_position start = here(lex);
    size_t open = 0;
    do {
        if (lex->cursor >= lex->text.size)
            pm_wgsl_fail(lex->compiler, start, "this comment never ends");
        bool opens = peek(lex, 0) == '/' && peek(lex, 1) == '*', closes = peek(lex, 0) == '*' && peek(lex, 1) == '/';
        open = open + opens - closes;
        lex->cursor += opens || closes ? 2 : 1;
    } while (open);
}

static void skip_blanks(lexer *lex) {
    for (size_t size;;) {
        int32_t character = peek_character(lex, &size);
        if (character == ' ' || character == '\t' || is_line_break(character) || character == 0x200e ||
            character == 0x200f)
            lex->cursor += size;
        else if (character == '/' && peek(lex, 1) == '*')
            skip_block_comment(lex);
        else if (character == '/' && peek(lex, 1) == '/')
            while (lex->cursor < lex->text.size && !is_line_break(peek_character(lex, &size)))
                lex->cursor += size;
        else
            return;
    }
}

static pm_span read_word(lexer *lex) {
    size_t start = lex->cursor, size;
    while (is_name_character(peek_character(lex, &size), false))
        lex->cursor += size;
    return (pm_span){lex->text.bytes + start, lex->cursor - start};
}

static size_t skip_digits(lexer *lex, bool hex) {
    size_t start = lex->cursor;
    while (hex ? is_hex_digit(peek(lex, 0)) : is_digit(peek(lex, 0)))
        lex->cursor++;
    return lex->cursor - start;
}

static wgsl_constant *integer_of(lexer *lex, wgsl_position at, const char *digits, bool hex, wgsl_kind kind) {
    uint64_t value = 0, base = hex ? 16 : 10;
    bool overflow = false;
    for (const char *digit = hex ? digits + 2 : digits; *digit; digit++) {
        uint64_t worth = (uint64_t)(is_digit(*digit) ? *digit - '0' : (*digit | 0x20) - 'a' + 10);
        overflow |= value > (UINT64_MAX - worth) / base;
        value = value * base + worth;
    }
    const wgsl_type *type = pm_wgsl_scalar(lex->compiler, kind);
    if (overflow || value > pm_wgsl_largest_integer(type))
        pm_wgsl_fail(lex->compiler, at, "%s does not fit %s", digits, type->name);
    return pm_wgsl_scalar_constant(lex->compiler, at, type, (wgsl_scalar){.u = value});
}

static wgsl_kind kind_of_suffix(lexer *lex, wgsl_position at, pm_span suffix, bool fractional) {
    static const struct {
        const char *suffix;
        wgsl_kind kind;
    } suffixes[] = {{"i", TYPE_I32}, {"u", TYPE_U32}, {"li", TYPE_I64}, {"lu", TYPE_U64},
                    {"f", TYPE_F32}, {"h", TYPE_F16}, {"lf", TYPE_F64}};
    if (!suffix.size)
        return fractional ? TYPE_ABSTRACT_FLOAT : TYPE_ABSTRACT_INT;
    for (size_t i = 0; i < PM_COUNT(suffixes); i++)
        if (pm_span_is(suffix, suffixes[i].suffix) && (!fractional || KIND(suffixes[i].kind) & FLOAT_KINDS))
            return suffixes[i].kind;
    pm_wgsl_fail(lex->compiler, at, "this number cannot end in '%.*s'", PM_SPAN_ARGS(suffix));
}

static wgsl_constant *read_number(lexer *lex) {
    wgsl_position at = here(lex);
    size_t start = lex->cursor;
    bool hex = peek(lex, 0) == '0' && (peek(lex, 1) | 0x20) == 'x';
    lex->cursor += hex ? 2 : 0;
    size_t digits = skip_digits(lex, hex);
    bool point = peek(lex, 0) == '.';
    lex->cursor += point;
    digits += skip_digits(lex, hex);
    bool exponent = (peek(lex, 0) | 0x20) == (hex ? 'p' : 'e');
    if (exponent)
        lex->cursor += peek(lex, 1) == '+' || peek(lex, 1) == '-' ? 2 : 1;
    if (!digits || (exponent && !skip_digits(lex, false)))
        pm_wgsl_fail(lex->compiler, at, "this number lacks digits");
    size_t size = lex->cursor - start;
    char *text = memcpy(WGSL_NEW(lex->compiler, char, size + 1), lex->text.bytes + start, size);
    if (!hex && !point && !exponent && text[0] == '0' && digits > 1)
        pm_wgsl_fail(lex->compiler, at, "a whole number cannot start with 0");
    wgsl_kind kind = kind_of_suffix(lex, at, read_word(lex), point || exponent);
    if (KIND(kind) & INTEGER_KINDS)
        return integer_of(lex, at, text, hex, kind);
    return pm_wgsl_scalar_constant(lex->compiler, at, pm_wgsl_scalar(lex->compiler, kind),
                                   (wgsl_scalar){.f = pm_parse_double(text, NULL)});
}

static void read_punctuation(lexer *lex, wgsl_token *token) {
    int first = peek(lex, 0), second = peek(lex, 1);
    size_t size = 0;
    for (wgsl_token_kind kind = 0; kind < TOKEN_UNDERSCORE && size < 2; kind++)
        if (spellings[kind][0] == first && (!spellings[kind][1] || spellings[kind][1] == second)) {
            token->kind = kind;
            size = spellings[kind][1] ? 2 : 1;
        }
    if (!size) {
        int32_t character = peek_character(lex, &size);
        if (character < 0)
            pm_wgsl_fail(lex->compiler, token->position, "the source is not UTF-8");
        if (character > ' ' && character < 0x7f)
            pm_wgsl_fail(lex->compiler, token->position, "unexpected character '%c'", character);
        pm_wgsl_fail(lex->compiler, token->position, "unexpected character U+%04X", (unsigned)character);
    }
    lex->cursor += size;
    if (token->kind <= TOKEN_SHIFT_RIGHT && peek(lex, 0) == '=') {
        token->operation = token->kind;
        token->kind = TOKEN_COMPOUND_ASSIGN;
        lex->cursor++;
    }
}

static bool has_candidate(const lexer *lex) {
    return lex->candidates.count && lex->candidates.items[lex->candidates.count - 1].depth >= lex->depth;
}

static void track_templates(lexer *lex, wgsl_token_kind kind) {
    size_t index = lex->tokens.count;
    wgsl_token_kind previous = index ? lex->tokens.items[index - 1].kind : TOKEN_END;
    bool closes = kind == TOKEN_CLOSE_PAREN || kind == TOKEN_CLOSE_BRACKET;
    if (kind == TOKEN_LESS && (previous == TOKEN_NAME || previous == TOKEN_VAR)) {
        WGSL_PUSH(lex->compiler, &lex->candidates, (candidate){index, lex->depth});
    } else if (kind == TOKEN_OPEN_PAREN || kind == TOKEN_OPEN_BRACKET) {
        lex->depth++;
    } else if (closes || kind == TOKEN_AND_AND || kind == TOKEN_OR_OR) {
        while (has_candidate(lex))
            lex->candidates.count--;
        lex->depth -= closes && lex->depth;
    } else if (kind == TOKEN_ASSIGN || kind == TOKEN_COMPOUND_ASSIGN || kind == TOKEN_SEMICOLON ||
               kind == TOKEN_OPEN_BRACE || kind == TOKEN_COLON) {
        lex->candidates.count = 0;
        lex->depth = 0;
    }
}

static wgsl_token read_token(lexer *lex) {
    skip_blanks(lex);
    wgsl_token token = {.kind = TOKEN_END, .position = here(lex)};
    size_t size;
    int32_t character = peek_character(lex, &size);
    if (is_digit(character) || (character == '.' && is_digit(peek(lex, 1)))) {
        token.kind = TOKEN_NUMBER;
        token.number = read_number(lex);
    } else if (is_name_character(character, true)) {
        token.name = pm_wgsl_name(lex->compiler, read_word(lex));
        token.kind = token.name->kind;
    } else if (character == '>' && has_candidate(lex)) {
        lex->tokens.items[lex->candidates.items[--lex->candidates.count].token].kind = TOKEN_OPEN_TEMPLATE;
        token.kind = TOKEN_CLOSE_TEMPLATE;
        lex->cursor++;
    } else if (lex->cursor < lex->text.size) {
        read_punctuation(lex, &token);
        track_templates(lex, token.kind);
    }
    return token;
}

const wgsl_token *pm_wgsl_tokenize(wgsl_compiler *compiler, pm_span text, wgsl_position position) {
    lexer lex = {.compiler = compiler, .text = text, .cursor = pm_wgsl_first_byte(text), .fixed_position = position};
    WGSL_RESERVE(compiler, &lex.tokens, text.size / 3);
    wgsl_token token;
    do {
        token = read_token(&lex);
        WGSL_PUSH(compiler, &lex.tokens, token);
    } while (token.kind != TOKEN_END);
    return lex.tokens.items;
}
