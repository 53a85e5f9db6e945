#include <signal.h>
#include <string.h>

#include "api/serve/decode.h"

/* Protobuf's JSON may put a number in quotes. */
static int decode_number(struct json value, int maximum)
{
    if (!json_present(value))
        return 0;
    struct error ignored;
    int64_t number = cli_number("", json_scalar(value), (uint32_t)maximum, &ignored);
    if (number < 0)
        json_fail(value, "is not a number from 0 to %d", maximum);
    return (int)MAX(number, 0);
}

struct terminal_size decode_terminal_size(struct json message)
{
    struct json size = json_member(json_member(message, "pty"), "size");
    return (struct terminal_size){decode_number(json_member(size, "rows"), UINT16_MAX),
                                  decode_number(json_member(size, "cols"), UINT16_MAX)};
}

int decode_command(struct json message, struct command_spec *out)
{
    struct json process = json_require(json_member(message, "process"));
    struct json program = json_member(process, "cmd"), input = json_member(message, "stdin");
    *out = (struct command_spec){
        .process = process,
        .tag = json_string(json_member(message, "tag")),
        .has_input = !json_present(input) || json_boolean(input),
        .has_terminal = json_present(json_member(message, "pty")),
        .size = decode_terminal_size(message),
    };
    if (!*json_string(program))
        json_fail(program, "names no program");
    json_for_each (argument, json_member(process, "args"), JSON_ARRAY)
        json_string(argument);
    json_string(json_member(process, "cwd"));
    decode_check_variables(json_member(process, "envs"));
    return json_result(message.document);
}

struct process_selector decode_selector(struct json message)
{
    struct json process = json_require(json_member(message, "process"));
    struct json pid = json_member(process, "pid"), tag = json_member(process, "tag");
    if (json_present(pid) == json_present(tag))
        json_fail(process, "needs either a pid or a tag");
    return (struct process_selector){decode_number(pid, INT32_MAX), json_string(tag)};
}

int decode_signal(struct json message)
{
    struct json value = json_require(json_member(message, "signal"));
    const char *name = json_scalar(value);
    if (!strcmp(name, "SIGNAL_SIGKILL") || !strcmp(name, "9"))
        return SIGKILL;
    if (strcmp(name, "SIGNAL_SIGTERM") != 0 && strcmp(name, "15") != 0)
        json_fail(value, "is neither SIGNAL_SIGTERM nor SIGNAL_SIGKILL");
    return SIGTERM;
}

bool decode_input(struct json message, struct buffer *out)
{
    struct json input = json_require(json_member(message, "input"));
    bool for_terminal = json_present(json_member(input, "pty"));
    struct json bytes = json_require(json_member(input, for_terminal ? "pty" : "stdin"));
    if (!decode_base64(json_string(bytes), out))
        json_fail(bytes, "is not base64");
    return for_terminal;
}
