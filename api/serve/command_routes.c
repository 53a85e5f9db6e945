/* envd's Process service: commands and terminals. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>

#include "api/serve/connect.h"
#include "api/serve/process.h"
#include "api/serve/routes.h"
#include "base/fd.h"

#define MAX_WORDS_BYTES (16 * MIB)
#define INPUT_TIMEOUT (60 * SECOND)
#define KILL_TIMEOUT (5 * SECOND)

static void append_word(struct buffer *words, const char *word)
{
    buffer_append(words, &word, sizeof(word));
}

/* Appends each as NAME=VALUE and a NUL. */
static void append_variables(struct buffer *text, struct json variables)
{
    json_for_each (variable, variables, JSON_OBJECT) {
        buffer_printf(text, "%s=%s", json_key(variable), json_string(variable));
        buffer_extend(text, 1);
    }
}

/* E2B takes a relative path, and ~, from the user's home. */
static void choose_directory(const struct instance *instance, const char *given, struct step_request *step)
{
    step->in_home = *given || instance->starts_in_home;
    if (given[0] == '~' && (!given[1] || given[1] == '/'))
        given += 1 + strspn(given + 1, "/");
    step->cwd = *given ? given : NULL;
}

static int start(struct request *request)
{
    AUTO_BUFFER struct buffer arguments = BUFFER_INIT(MAX_WORDS_BYTES),
                              variables = BUFFER_INIT(MAX_WORDS_BYTES);
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MAX_WORDS_BYTES);
    struct command_spec spec;
    if (decode_command(request_json(request), &spec))
        return -request->error.code;
    append_word(&arguments, json_string(json_member(spec.process, "cmd")));
    json_for_each (argument, json_member(spec.process, "args"), JSON_ARRAY)
        append_word(&arguments, json_string(argument));
    append_word(&arguments, NULL);

    /* Of two with one name, the later counts. */
    buffer_printf(&text, "E2B_SANDBOX=true%cE2B_TEMPLATE_ID=%s%c", 0, request->instance->spec.template, 0);
    append_variables(&text, request->instance->spec.variables);
    append_variables(&text, json_member(spec.process, "envs"));
    for (size_t at = 0; at < text.size; at += strlen(text.data + at) + 1)
        append_word(&variables, text.data + at);
    append_word(&variables, NULL);
    if (arguments.failed || variables.failed || text.failed)
        return error_set(&request->error, E2BIG, "the arguments or the variables are too long");

    struct step_request step = {
        .argv = (char **)(void *)arguments.data,
        .env = (char **)(void *)variables.data,
        .user = request->user,
        .terminal = spec.has_terminal,
        .rows = spec.size.rows,
        .columns = spec.size.columns,
        .has_input = spec.has_input,
        .timeout = (uint64_t)connect_timeout(request),
        .outlives_caller = true,
    };
    choose_directory(request->instance, json_string(json_member(spec.process, "cwd")), &step);
    int err = process_start(request, &step, &spec);
    /* To the SDKs, "not found" would mean the sandbox. */
    if (err == -ENOENT || err == -EACCES)
        request->status = MHD_HTTP_BAD_REQUEST;
    return err;
}

/* Call it after the rest of the message has been decoded. */
static int find(struct request *request, struct process **out)
{
    struct process_selector selector = decode_selector(request_json(request));
    int err = json_result(&request->document);
    return err ?: process_find(request->instance, selector, out, &request->error);
}

static int attach(struct request *request)
{
    AUTO_PROCESS struct process *process = NULL;
    return find(request, &process) ?: process_attach(process, request);
}

static void put_process(const struct process *process, void *writer)
{
    struct json config = process->spec.process;
    const char *directory = json_string(json_member(config, "cwd"));
    json_open_object(writer, NULL);
    json_put_signed(writer, "pid", process->step.pid);
    if (*process->spec.tag)
        json_put_string(writer, "tag", process->spec.tag);
    json_open_object(writer, "config");
    json_put_string(writer, "cmd", json_string(json_member(config, "cmd")));
    json_open_array(writer, "args");
    json_for_each (argument, json_member(config, "args"), JSON_ARRAY)
        json_put_string(writer, NULL, json_string(argument));
    json_close_array(writer);
    json_open_object(writer, "envs");
    json_for_each (variable, json_member(config, "envs"), JSON_OBJECT)
        json_put_string(writer, json_key(variable), json_string(variable));
    json_close_object(writer);
    if (*directory)
        json_put_string(writer, "cwd", directory);
    json_close_object(writer);
    json_close_object(writer);
}

static int list(struct request *request)
{
    struct json_writer *writer = request_writer(request);
    json_open_object(writer, NULL);
    json_open_array(writer, "processes");
    process_visit_all(request->instance, put_process, writer);
    json_close_array(writer);
    json_close_object(writer);
    return request_reply_json(request, MHD_HTTP_OK);
}

static int resize(struct request *request)
{
    AUTO_PROCESS struct process *process = NULL;
    struct terminal_size size = decode_terminal_size(request_json(request));
    int err = find(request, &process);
    if (err || !json_present(json_member(request_json(request), "pty")))
        return err ?: connect_reply_empty(request);
    if (!process->spec.has_terminal)
        return error_set(&request->error, EPIPE, "the process has no terminal");
    return step_resize(&process->step, size.rows, size.columns, &request->error)
               ?: connect_reply_empty(request);
}

static int send_signal(struct request *request)
{
    AUTO_PROCESS struct process *process = NULL;
    int signal = decode_signal(request_json(request));
    int err = find(request, &process);
    if (err)
        return err;
    /* A terminal's jobs get the hangup, which lets those under nohup live. */
    enum step_target target = signal == SIGKILL && !process->spec.has_terminal ? STEP_ALL : STEP_COMMAND;
    if (step_signal(&process->step, signal, target, &request->error))
        return -request->error.code;
    if (signal == SIGKILL)
        process_await_end(process, KILL_TIMEOUT);
    return connect_reply_empty(request);
}

static int write_input(struct request *request, const struct step *step, struct reader data)
{
    if (step->input < 0)
        return error_set(&request->error, EPIPE, "the command's stdin is closed; start it with stdin: true");
    while (data.size) {
        ssize_t taken = step_write(step, data.data, data.size);
        if (taken == -EAGAIN)
            taken = request_wait(request, step->input, POLLOUT, INPUT_TIMEOUT);
        if (taken < 0)
            return error_system(&request->error, (int)-taken, "the command has not read the last %zu bytes",
                                data.size);
        reader_take(&data, (size_t)taken);
    }
    return 0;
}

static int send_input(struct request *request)
{
    AUTO_PROCESS struct process *process = NULL;
    AUTO_BUFFER struct buffer data = BUFFER_INIT(MAX_WORDS_BYTES);
    bool for_terminal = decode_input(request_json(request), &data);
    int err = find(request, &process);
    if (err)
        return err;
    if (for_terminal != process->spec.has_terminal)
        return error_set(&request->error, EPIPE, "the process has %s terminal", for_terminal ? "no" : "a");
    pthread_mutex_lock(&process->input_lock);
    err = write_input(request, &process->step, READER_INIT(data.data, data.size));
    pthread_mutex_unlock(&process->input_lock);
    return err ?: connect_reply_empty(request);
}

static int close_input(struct request *request)
{
    AUTO_PROCESS struct process *process = NULL;
    int err = find(request, &process);
    if (err)
        return err;
    if (process->spec.has_terminal)
        return error_set(&request->error, EPIPE,
                         "a terminal's input cannot be closed; send it Ctrl-D (0x04)");
    pthread_mutex_lock(&process->input_lock);
    fd_close(&process->step.input);
    pthread_mutex_unlock(&process->input_lock);
    return connect_reply_empty(request);
}

const struct route command_routes[] = {
    {"POST", "/process.Process/Start", ROUTE_STREAM, .handle = start},
    {"POST", "/process.Process/Connect", ROUTE_STREAM, .handle = attach},
    {"POST", "/process.Process/List", ROUTE_UNARY, .handle = list},
    {"POST", "/process.Process/Update", ROUTE_UNARY, .handle = resize},
    {"POST", "/process.Process/SendInput", ROUTE_UNARY, .handle = send_input},
    {"POST", "/process.Process/SendSignal", ROUTE_UNARY, .handle = send_signal},
    {"POST", "/process.Process/CloseStdin", ROUTE_UNARY, .handle = close_input},
    {0},
};
