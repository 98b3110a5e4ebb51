/* Every 16-bit float, and the values on either side of each rounding boundary. */
#include "base/half.h"
#include "support/check.h"

#include <math.h>

typedef struct format {
    int fraction_bits, bias;
    uint16_t infinity;
    float (*widen)(uint16_t);
    uint16_t (*narrow)(float);
} format;

/* Takes infinity's code for the next power of two, as rounding does. */
static double value_of(const format *kind, int code) {
    int exponent = code >> kind->fraction_bits, one = 1 << kind->fraction_bits;
    return ldexp(code % one + (exponent ? one : 0), PM_MAX(exponent, 1) - kind->bias - kind->fraction_bits);
}

static void check_narrowing(const format *kind, float value, int code) {
    CHECK_THAT(kind->narrow(value) == code && kind->narrow(-value) == (code | 0x8000), "%a is not %#x", value, code);
}

static void check_format(const format *kind) {
    for (int code = 0; code < kind->infinity; code++) {
        float value = (float)value_of(kind, code);
        float tie = (float)((value + value_of(kind, code + 1)) / 2);
        CHECK(kind->widen((uint16_t)code) == value && kind->widen((uint16_t)(code | 0x8000)) == -value);
        check_narrowing(kind, value, code);
        check_narrowing(kind, nextafterf(tie, 0), code);
        check_narrowing(kind, tie, code + code % 2);
        check_narrowing(kind, nextafterf(tie, INFINITY), code + 1);
    }
    check_narrowing(kind, 0x1p-149F, 0);
    check_narrowing(kind, 0x1.fffffep127F, kind->infinity);
    check_narrowing(kind, INFINITY, kind->infinity);
    CHECK(kind->widen(kind->infinity) == INFINITY && signbit(kind->widen(0x8000)));
    for (int code = kind->infinity + 1; code < 0x8000; code++)
        CHECK(isnan(kind->widen((uint16_t)code)));
    union {
        uint32_t bits;
        float value;
    } faint_nan = {0x7f800001};
    CHECK(isnan(kind->widen(kind->narrow(faint_nan.value))));
}

static void f16(void) {
    check_format(&(format){10, 15, 0x7c00, pm_f16_to_f32, pm_f32_to_f16});
}

static void bf16(void) {
    check_format(&(format){7, 127, 0x7f80, pm_bf16_to_f32, pm_f32_to_bf16});
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(f16), TEST(bf16));
}
