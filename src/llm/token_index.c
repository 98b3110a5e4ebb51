/* Where grammars meet a public tokenizer. */
#include "llm/tokenizer.h"
#include "text/grammar/index.h"

pumice_status pumice_token_index_create(const pumice_tokenizer *tokenizer, pumice_token_index **index,
                                        pumice_error *err) {
    *index = NULL;
    if (!tokenizer)
        return pm_fail(err, PUMICE_ERR_ARGUMENT, "an index of tokens takes a tokenizer");
    return pm_token_index_create(tokenizer->vocabulary, index, err);
}
