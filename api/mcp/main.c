/*
 * csbx-mcp, the program behind `csbx mcp`: a Model Context Protocol server on standard input and output. The
 * main thread reads and decodes messages (lines.h, request.h), answers the simple ones (reply.h), and gives
 * each call of a tool (catalog.h, tools.h) a thread (calls.h). session.h has the sandbox.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "api/mcp/calls.h"
#include "api/mcp/lines.h"
#include "api/mcp/session.h"
#include "base/log.h"
#include "base/waiting.h"

/* Time for the commands that still run when the input ends. Clients send SIGTERM after two seconds. */
#define LAST_CALLS_TIMEOUT SECOND

static const char help[] =
    "Usage: csbx [FLAG...] mcp [OPTION...]\n"
    "\n"
    "Serves the Model Context Protocol on standard input and output. Its tools run commands and work on\n"
    "files in one sandbox, which ends with the server. The options are those of csbx up (see csbx up "
    "--help),\n"
    "and no tool can widen them. In an MCP client's settings:\n"
    "\n"
    "  {\"mcpServers\": {\"csbx\": {\"command\": \"csbx\", \"args\": [\"mcp\", \"--cow\", "
    "\"/path/to/project\"]}}}\n"
    "\n"
    "With --cow, the changes are kept for csbx changes --apply: in the file of --changes, or else in\n"
    "~/.local/share/csbx/changes. A line on standard error names the file.\n";

static struct buffer instructions = {.limit = MIB};
static bool initialized;

/* A client may start a second server only to ask for its revisions, and that one needs no sandbox. */
static void start_sandbox(const struct request *request)
{
    struct error error;
    if (request->kind == REQUEST_DISCOVER || request->kind == REQUEST_PING ||
        request->kind == REQUEST_REFUSED || !session_start(&error))
        return;
    log_error("%s", error.text);
    client_send_error(&request->id, RPC_INTERNAL_ERROR, error.text);
    session_exit(EXIT_SANDBOX_FAILED);
}

static void on_line(const char *line, size_t size)
{
    struct call *call = call_create();
    if (!call)
        return client_send_error(&(struct token){JSON_NULL, ""}, RPC_INTERNAL_ERROR, "out of memory");
    struct request *request = &call->request;
    request_decode(line, size, initialized, request);
    if (request->kind == REQUEST_CANCEL) {
        calls_cancel(&request->id);
    } else if (request->kind != REQUEST_IGNORED) {
        start_sandbox(request);
        if (request->kind == REQUEST_CALL_TOOL)
            return call_start(call);
        initialized |= request->kind == REQUEST_INITIALIZE;
        AUTO_BUFFER struct buffer reply = BUFFER_INIT(REPLY_MAX_BYTES);
        reply_plainly(&reply, request, buffer_text(&instructions));
        client_send(&reply);
    }
    call_free(call);
}

static void on_long_line(const struct token *id)
{
    char message[80];
    snprintf(message, sizeof(message), "the message is larger than %lu MiB; send less at a time",
             LINE_MAX_BYTES / MIB);
    client_send_error(id, RPC_INVALID_REQUEST, message);
}

static void on_signal(int number)
{
    session_exit(0);
}

static void serve(void)
{
    static char chunk[64 * KIB];
    struct lines lines = {on_line, on_long_line, .line = BUFFER_INIT(LINE_MAX_BYTES)};
    for (ssize_t size;
         waiting_for_input(STDIN_FILENO, TIME_NEVER) && (size = read(STDIN_FILENO, chunk, sizeof(chunk)));) {
        if (size < 0 && errno != EAGAIN && errno != EINTR)
            break;
        lines_feed(&lines, chunk, (size_t)MAX(size, 0));
    }
    lines_finish(&lines);
    calls_await_all(LAST_CALLS_TIMEOUT);
}

int main(int argc, char **argv)
{
    struct error error = {0};
    int err = launch_parse(argc, argv, NULL, help, &session.launch, &error);
    if (err == CLI_HELPED)
        return 0;
    if (err || session_prepare(&error)) {
        log_error("%s", error.text);
        return EXIT_SANDBOX_FAILED;
    }
    struct sigaction action = {.sa_handler = on_signal};
    sigfillset(&action.sa_mask);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGHUP, &action, NULL);
    signal(SIGPIPE, SIG_IGN);
    session_describe(&instructions);
    serve();
    session_exit(0);
}
