/* Starts the server's parts, runs the batch on the main thread, and stops them again. */
#define _POSIX_C_SOURCE 200809L
#include "server.h"

#include "generate.h"
#include "http.h"
#include "system.h"
#include "template.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef struct server {
    serve_listener listener;
    serve_guard guard;
    cli_model model;
    cli_bytes chat_template;
    serve_service service;
    serve_http *http;
} server;

static atomic_bool is_terminated;

static void note_termination(int number) {
    (void)number;
    is_terminated = true;
}

static bool should_stop(void) {
    return is_terminated || cli_interrupted();
}

/* A path shows only its last part, since the rest is nothing that clients need to know. */
static json_t *name_model(const cli_arguments *arguments, const cli_model *model) {
    const char *name = cli_text(arguments, "name");
    if (name)
        return json_string(name);
    name = arguments->operands[0];
    size_t end = strlen(name);
    while (end > 1 && name[end - 1] == '/')
        end--;
    size_t start = cli_is_same_file(name, model->path) ? end : 0;
    while (start > 0 && name[start - 1] != '/')
        start--;
    return json_stringn(name + start, end - start);
}

static pumice_status prepare_text(server *own, const cli_arguments *arguments, pumice_error *err) {
    serve_service *service = &own->service;
    CLI_TRY(cli_model_locate(&own->model, arguments, true, err));
    CLI_TRY(pumice_tokenizer_open(own->model.path, &own->model.tokenizer, err));
    CLI_TRY(cli_read_chat_template(arguments, &own->chat_template, err));
    if (own->chat_template.bytes)
        CLI_TRY(cli_check_template(own->model.tokenizer,
                                   PUMICE_DESC(pumice_chat_desc, .chat_template = own->chat_template.bytes), err));
    service->tokenizer = own->model.tokenizer;
    service->chat_template = own->chat_template.bytes;
    service->started = time(NULL);
    service->name = name_model(arguments, &own->model);
    if (!service->name)
        return cli_usage_error(err, "the model's name is not UTF-8; give it one with --name");
    CLI_TRY(serve_find_dialect(service->tokenizer, service->chat_template, &service->dialect, err));
    return pumice_token_index_create(service->tokenizer, &service->index, err);
}

static pumice_status prepare_batch(server *own, const cli_arguments *arguments, pumice_error *err) {
    serve_service *service = &own->service;
    CLI_TRY(cli_model_open_device(&own->model, arguments, err));
    CLI_TRY(cli_model_load_weights(&own->model, err));
    service->vocabulary = pumice_model_get_info(own->model.model)->vocabulary;
    service->defaults = (pumice_generate_desc){.struct_size = sizeof service->defaults, .temperature = 1};
    CLI_TRY(pumice_model_get_sampling(own->model.model, &service->defaults, err));
    pumice_batch_desc *desc =
        PUMICE_DESC(pumice_batch_desc, .sequences = (uint32_t)cli_integer(arguments, "sequences", 32));
    CLI_TRY(cli_model_create_batch(&own->model, arguments, desc, err));
    const pumice_batch_info *info = pumice_batch_get_info(own->model.batch);
    service->context = info->context;
    service->capacity = info->sequences + (size_t)cli_integer(arguments, "queue", 128);
    service->engine = serve_engine_create(own->model.batch, service->tokenizer, service->capacity);
    return service->engine ? PUMICE_OK : cli_memory_error(err);
}

static pumice_status serve(server *own, const cli_arguments *arguments, pumice_error *err) {
    CLI_TRY(serve_read_address(arguments, &own->listener, err));
    CLI_TRY(serve_read_guard(arguments, own->listener.address.is_loopback, &own->guard, err));
    CLI_TRY(serve_bind(&own->listener, err));
    CLI_TRY(prepare_text(own, arguments, err));
    CLI_TRY(prepare_batch(own, arguments, err));
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = note_termination, .sa_flags = (int)SA_RESETHAND}, NULL);
    size_t most_body = (size_t)cli_integer(arguments, "max-body", 8 << 20);
    CLI_TRY(serve_http_start(&own->listener, &own->guard, &own->service, most_body, &own->http, err));
    const pumice_batch_info *info = pumice_batch_get_info(own->model.batch);
    cli_notice("serving %s at %s/v1 on %s: %u answers at once, of up to %u tokens each and %u in all",
               json_string_value(own->service.name), own->listener.url, pumice_device_get_info(own->model.device)->name,
               info->sequences, info->context, info->cache_tokens);
    return serve_engine_run(own->service.engine, should_stop, err);
}

pumice_status serve_run(const cli_arguments *arguments, pumice_error *err) {
    server own = {.listener.socket = -1};
    pumice_status status = serve(&own, arguments, err);
    serve_http_stop(own.http);
    serve_close(&own.listener);
    serve_engine_destroy(own.service.engine);
    pumice_token_index_destroy(own.service.index);
    json_decref(own.service.name);
    free(own.chat_template.bytes);
    cli_model_close(&own.model);
    return status;
}
