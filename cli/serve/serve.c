/* The `serve` command's options. */
#include "commands.h"
#include "model.h"
#include "server.h"

#include <pumice/batch.h>

static const cli_option OPTIONS[] = {
    {"host", 0, CLI_TEXT, "ADDRESS", "listen on this IP address; all but loopback need a key (default: 127.0.0.1)"},
    {"port", 0, CLI_INTEGER, "P", "listen on this port; 0 takes a free one (default: 8080)", 0, UINT16_MAX},
    {"api-key", 0, CLI_TEXT, "KEY", "the key that clients must send (default: $PUMICE_API_KEY, or none)"},
    {"allow-host", 0, CLI_TEXT, "NAME", "also answer requests for this host name; may repeat"},
    {"allow-origin", 0, CLI_TEXT, "URL", "let this site's pages call, such as http://localhost:3000; may repeat"},
    {"name", 0, CLI_TEXT, "NAME", "what replies call the model (default: from MODEL)"},
    {"sequences", 0, CLI_INTEGER, "N", "most answers to generate at once (default: 32)", 1, PUMICE_MAX_SEQUENCES},
    {"queue", 0, CLI_INTEGER, "N", "most answers that may wait beside those (default: 128)", 0, 4096},
    {"max-body", 0, CLI_INTEGER, "BYTES", "the largest request (default: 8388608)", 1, CLI_MOST_TEXT_BYTES},
    {"chat-template", 0, CLI_TEXT, "FILE", "a Jinja template to use instead of the model's"},
    {0},
};

const cli_command CLI_SERVE = {
    .name = "serve",
    .usage = "MODEL [--port P] [OPTIONS]",
    .summary = "Serve a language model to OpenAI clients.\nRequests share one running batch. Ctrl-C stops the server.",
    .least_operands = 1,
    .most_operands = 1,
    .options = {OPTIONS, CLI_SESSION_OPTIONS, CLI_DEVICE_OPTIONS},
    .run = serve_run,
    .examples = {"HuggingFaceTB/SmolLM2-135M-Instruct",
                 "MODEL.gguf --port 8000 --context 32768 --allow-origin http://localhost:3000"},
};
