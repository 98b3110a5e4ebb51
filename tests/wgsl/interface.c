/* What the compiler tells its caller: reflection, features, errors and limits. */
#include "base/memory.h"
#include "support/check.h"
#include "wgsl/compiler.h"
#include "wgsl/spirv.h"

#include <string.h>

#define MAIN "@compute @workgroup_size(1) fn main() "
#define OUT "@group(0) @binding(0) var<storage, read_write> out: array<u32>;\n"

static size_t allocations, failing_allocation;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap chooses these names */
void *__real_calloc(size_t, size_t), *__wrap_calloc(size_t, size_t);
void *__wrap_calloc(size_t count, size_t size) {
    return ++allocations == failing_allocation ? NULL : __real_calloc(count, size);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static pm_wgsl_module module;

/* The result stays in `module` until the next call. */
static pumice_status compile_with(const char *source, pm_wgsl_options options) {
    pm_wgsl_module_free(&module);
    options.source = pm_span_of(source);
    options.name = "k.wgsl";
    return pm_wgsl_compile(&options, &module, &test_error);
}
#define COMPILE(source, ...) compile_with(source, (pm_wgsl_options){.name = NULL, __VA_ARGS__})
#define CONSTANT(name, value) .constants = &(pumice_constant){name, value}, .constant_count = 1

static size_t count_instructions(uint32_t opcode) {
    size_t count = 0;
    for (size_t at = 5; at < module.word_count; at += module.words[at] >> 16)
        count += (module.words[at] & 0xffff) == opcode;
    return count;
}

static void check_binding(uint32_t index, pm_wgsl_binding expected) {
    const pm_wgsl_binding *found = &module.bindings[index];
    CHECK(found->group == expected.group && found->binding == expected.binding && found->uniform == expected.uniform);
    CHECK(found->read == expected.read && found->written == expected.written);
    CHECK(found->least_bytes == expected.least_bytes);
}

static void reports_what_the_kernel_uses(void) {
    CHECK_OK(COMPILE("struct Tail { count: u32, items: array<vec3f> }\n"
                     "@group(2) @binding(1) var<storage, read_write> tail: Tail;\n"
                     "@group(0) @binding(5) var<uniform> scale: mat3x3f;\n"
                     "@group(0) @binding(2) var<storage, read_write> only_read: u32;\n"
                     "@group(0) @binding(3) var<storage> measured: array<u32>;\n"
                     "@group(1) @binding(0) var<storage> unused: u32;\n"
                     "var<immediate> given: vec3u; var<workgroup> flag: u32; var<workgroup> quads: array<vec4f, 3>;\n"
                     "@compute @workgroup_size(8, 2) fn main() {\n"
                     "    flag = only_read + arrayLength(&measured); tail.items[given.x] = scale * quads[1].xyz; }",
                     .features = 0));
    CHECK(module.workgroup_size[0] == 8 && module.workgroup_size[1] == 2 && module.workgroup_size[2] == 1);
    CHECK(module.workgroup_bytes == 64 && module.immediate_bytes == 12 && module.features == 0);
    CHECK(module.binding_count == 4);
    check_binding(0, (pm_wgsl_binding){0, 2, .read = true, .least_bytes = 4});
    check_binding(1, (pm_wgsl_binding){0, 3, .least_bytes = 4});
    check_binding(2, (pm_wgsl_binding){0, 5, .uniform = true, .read = true, .least_bytes = 48});
    check_binding(3, (pm_wgsl_binding){2, 1, .written = true, .least_bytes = 32});
    CHECK(count_instructions(OP_CAPABILITY) == 1);
}

static void dead_code_needs_no_binding_or_feature(void) {
    static const char source[] =
        "enable f16, subgroups;" OUT "@group(0) @binding(1) var<storage> halves: array<f16>; override ON: bool;"
        "fn fancy() -> u32 { return subgroupAdd(u32(halves[0])); }" MAIN "{"
        "    if ON { out[0] = fancy(); } if out[1] == 0 && ON { out[1] = fancy(); }"
        "    out[2] = u32(!ON || fancy() == 0); if !ON { return; } out[3] = fancy(); }";
    CHECK_OK(COMPILE(source, CONSTANT("ON", 0)));
    CHECK(module.binding_count == 1 && module.features == 0);
    CHECK_OK(COMPILE(source, CONSTANT("ON", 1), .features = UINT32_MAX));
    CHECK(module.binding_count == 2 && module.features == (PUMICE_FEATURE_F16 | PUMICE_FEATURE_SUBGROUPS));
}

static void names_a_missing_feature(void) {
    static const char *const cases[][2] = {
        {"enable f16;" OUT MAIN "{ out[0] = u32(f16(out[1])); }", "uses f16"},
        {OUT MAIN "{ out[0] = subgroupAdd(1u); }", "k.wgsl:2:50: the kernel uses subgroups"},
        {OUT MAIN "{ out[0] = u32(u64(out[1]) >> 3); }", "uses 64-bit integers"},
        {OUT MAIN "{ out[0] = u32(f64(out[1])); }", "uses f64"},
        {"enable subgroup_matrix;" MAIN "{ var m: subgroup_matrix_result<f32, 8, 8>; }", "uses subgroup matrices"},
        {"@group(0) @binding(0) var<storage, read_write> a: atomic<f32>;" MAIN "{ atomicAdd(&a, 1); }", "f32 atomics"}};
    for (size_t i = 0; i < PM_COUNT(cases); i++)
        CHECK_FAILS(COMPILE(cases[i][0], .features = 0), PUMICE_ERR_UNSUPPORTED, cases[i][1]);
}

static void packed_values_need_no_feature(void) {
    static const char source[] =
        OUT MAIN "{ out[0] = pack2x16float(unpack2x16float(out[1])) + u32(dot4I8Packed(out[2], out[3])); }";
    CHECK_OK(COMPILE(source, .features = 0));
    CHECK(module.features == 0 && count_instructions(OP_S_DOT) == 0);
    CHECK_OK(COMPILE(source, .features = UINT32_MAX));
    CHECK(module.features == PUMICE_FEATURE_DOT && count_instructions(OP_S_DOT) == 1);
}

static void unchecked_code_has_no_guards_or_copies(void) {
    CHECK_OK(COMPILE(OUT "var<workgroup> staged: array<u32, 64>;" MAIN
                         "{ out[out[0]] = staged[out[1]] / out[2] << u32(f32(out[3])); }",
                     .unchecked = true));
    CHECK(count_instructions(OP_LABEL) == count_instructions(OP_FUNCTION));
    CHECK(count_instructions(OP_EXT_INST) + count_instructions(OP_SELECT) + count_instructions(OP_BITWISE_AND) == 0);
    CHECK(count_instructions(OP_STORE) == 1 && count_instructions(OP_LOAD) == 5);
}

static void only_unchecked_code_shares_a_binding(void) {
    static const char source[] =
        OUT "@group(0) @binding(0) var<storage> quads: array<vec4u>;" MAIN "{ out[0] = quads[1].x; }";
    CHECK_FAILS(COMPILE(source, .unchecked = false), PUMICE_ERR_COMPILE, "'out' and 'quads' have the same @group");
    CHECK_OK(COMPILE(source, .unchecked = true));
    CHECK(module.binding_count == 1);
    check_binding(0, (pm_wgsl_binding){0, 0, .read = true, .written = true, .least_bytes = 16});
}

static void chooses_the_entry_point(void) {
    static const char two[] = MAIN "{} @compute @workgroup_size(3) fn other() {} fn plain() {}";
    CHECK_FAILS(COMPILE(two, .entry = NULL), PUMICE_ERR_ARGUMENT, "several entry points, such as 'main' and 'other'");
    CHECK_FAILS(COMPILE(two, .entry = "plain"), PUMICE_ERR_ARGUMENT, "no @compute entry point named 'plain'");
    CHECK_OK(COMPILE(two, .entry = "other"));
    CHECK(module.workgroup_size[0] == 3);
    CHECK_FAILS(COMPILE("", .entry = NULL), PUMICE_ERR_COMPILE, "k.wgsl:1:1: there is no @compute entry point");
    CHECK_FAILS(COMPILE("@fragment fn shade() {}", .entry = NULL), PUMICE_ERR_UNSUPPORTED, "a graphics stage");
    CHECK_OK(COMPILE("@group(0) @binding(0) var t: texture_2d<f32>; @fragment fn shade() { _ = t; }" MAIN "{}",
                     .entry = NULL));
}

static void checks_the_values_of_overrides(void) {
    static const char source[] = "override size: u32; override unused: f32; override twice = max(size, 1) * 2;"
                                 "@compute @workgroup_size(twice) fn main() {}";
    CHECK_OK(COMPILE(source, CONSTANT("size", 4)));
    CHECK(module.workgroup_size[0] == 8);
    CHECK_FAILS(COMPILE(source, .constant_count = 0), PUMICE_ERR_ARGUMENT, "1:10: the override 'size' has no default");
    CHECK_FAILS(COMPILE(source, CONSTANT("seize", 4)), PUMICE_ERR_ARGUMENT, "no override named 'seize'");
    CHECK_FAILS(COMPILE(source, CONSTANT("size", -1)), PUMICE_ERR_ARGUMENT, "given for 'size' is no u32");
    CHECK_FAILS(COMPILE(source, CONSTANT("size", 1.5)), PUMICE_ERR_ARGUMENT, "given for 'size' is no u32");
    CHECK_FAILS(COMPILE(source, CONSTANT("twice", 0)), PUMICE_ERR_COMPILE, "must be at least 1");
}

static void an_error_shows_its_line(void) {
    static const char *const sources[] = {"// one\n" MAIN "{\n\tlet \u00e9 = 1 + oops;\n}",
                                          "\xef\xbb\xbf// one\r\n" MAIN "{\r\n\tlet \u00e9 = 1 + oops;\r\n}",
                                          "// \xff\r" MAIN "{\r\tlet \u00e9 = 1 + oops;\r}"};
    for (size_t i = 0; i < PM_COUNT(sources); i++) {
        CHECK(COMPILE(sources[i], .entry = NULL) == PUMICE_ERR_COMPILE && !module.words);
        CHECK_THAT(!strcmp(test_error.message,
                           "k.wgsl:3:14: 'oops' is not declared\n\tlet \u00e9 = 1 + oops;\n\t            ^"),
                   "%s", test_error.message);
    }
    CHECK_FAILS(COMPILE("\xff\xfe/", .entry = NULL), PUMICE_ERR_COMPILE, "k.wgsl:1:1: the source is not UTF-8");
}

/* Compiles MAIN, parts[0], `depth` times parts[1], parts[2], `depth` times parts[3], and parts[4]. In the repeated
 * parts, `#` stands for the count so far and `$` for one more; in the others, `#` is the depth. */
static pumice_status compile_nested(const char *const parts[5], int depth) {
    pm_string source = {0};
    pm_string_printf(&source, MAIN);
    for (int part = 0; part < 5; part++)
        for (int i = part % 2 ? 0 : depth; i < depth + (part % 2 == 0); i++)
            for (const char *letter = parts[part]; *letter; letter++)
                if (*letter == '#' || *letter == '$')
                    pm_string_printf(&source, "%d", i + (*letter == '$'));
                else
                    pm_string_append(&source, letter, 1);
    pumice_status status = COMPILE(source.bytes, .entry = NULL);
    pm_free(source.bytes);
    return status;
}

static void refuses_nesting_past_the_limit(void) {
    static const char *const shapes[][5] = {
        {"{ let a = ", "(", "1", ")", "; }"},
        {"{ var b = true; let a = ", "!", "b", "", "; }"},
        {"{ var b = 1; let a = b", " + b", "", "", "; }"},
        {"{ var b = vec2u(); let a = b", ".yx", "", "", "; }"},
        {"{ var b = 1; let a = ", "abs(", "b", ")", "; }"},
        {"{", "{", "", "}", "}"},
        {"{ var b = true; ", "if b {} else ", "{}", "", "}"},
        {"{ var b = true; ", "while b {", "", "}", "}"},
        {"{ f0(); }", "fn f#() { f$(); }", "fn f#() {}", "", ""},
        {"{}", "alias t# = t$;", "alias t# = u32;", "", ""},
    };
    for (size_t i = 0; i < PM_COUNT(shapes); i++) {
        CHECK_OK(compile_nested(shapes[i], WGSL_NESTING_LIMIT - 10));
        CHECK_FAILS(compile_nested(shapes[i], WGSL_NESTING_LIMIT + 10), PUMICE_ERR_COMPILE, "the limit of 500");
        CHECK_FAILS(compile_nested(shapes[i], 50000), PUMICE_ERR_COMPILE, "the limit of 500");
    }
    static const char *const types[] = {"{ var a: ", "array<", "u32", ", 1>", "; }"};
    CHECK_OK(compile_nested(types, WGSL_TYPE_NESTING_LIMIT));
    CHECK_FAILS(compile_nested(types, WGSL_TYPE_NESTING_LIMIT + 1), PUMICE_ERR_COMPILE, "the limit of 64");
}

static void survives_running_out_of_memory(void) {
    pm_string source = {0};
    for (int i = 0; i < 200; i++)
        pm_string_printf(&source, "%sout[%d] = clamp(out[0], 1, %d);%s", i ? "" : OUT MAIN "{", i, i + 1,
                         i < 199 ? "" : "}");
    for (failing_allocation = 1;; failing_allocation++) {
        allocations = 0;
        pumice_status status = COMPILE(source.bytes, .entry = NULL);
        if (allocations < failing_allocation) {
            CHECK(status == PUMICE_OK && failing_allocation > 5);
            break;
        }
        CHECK(status == PUMICE_ERR_MEMORY && !module.words && !module.bindings);
    }
    failing_allocation = 0;
    pm_free(source.bytes);
}

int main(int argc, char **argv) {
    return RUN_TESTS(argc, argv, TEST(reports_what_the_kernel_uses), TEST(dead_code_needs_no_binding_or_feature),
                     TEST(names_a_missing_feature), TEST(packed_values_need_no_feature),
                     TEST(unchecked_code_has_no_guards_or_copies), TEST(only_unchecked_code_shares_a_binding),
                     TEST(chooses_the_entry_point), TEST(checks_the_values_of_overrides), TEST(an_error_shows_its_line),
                     TEST(refuses_nesting_past_the_limit), TEST(survives_running_out_of_memory));
}
