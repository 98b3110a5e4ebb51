pumice_layer(text
    SOURCES added.c chat.c conversation.c decoder.c encoder.c load_folder.c load_gguf.c load_json.c marked.c merge.c
            pattern.c skim.c spelling.c
            sampler.c step.c tokenizer.c vocabulary.c
            jinja/builtin.c jinja/date.c jinja/operate.c jinja/parse_expression.c jinja/parse_statement.c jinja/print.c
            jinja/render.c jinja/run.c jinja/scan.c jinja/sequences.c jinja/strings.c jinja/value.c
            grammar/automaton.c grammar/expression.c grammar/index.c grammar/keywords.c grammar/matcher.c
            grammar/numbers.c grammar/rules.c grammar/schema.c grammar/states.c grammar/strings.c
    USES pumice_checkpoint dep::pcre2 dep::utf8proc m)
target_sources(pumice_text PRIVATE adjust.c stop.c)

# Fused multiply-adds would make sampled tokens differ between processors. The second flag lets its loops vectorise.
set_source_files_properties(adjust.c sampler.c PROPERTIES COMPILE_OPTIONS "-ffp-contract=off;-fno-trapping-math")
