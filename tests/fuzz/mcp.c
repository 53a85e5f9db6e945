/*
 * What an MCP client sends: the stream is cut into lines, and each is decoded and answered. Every answer has
 * to be one line of JSON, with the id of its request. The first byte is the size of the pieces that the
 * stream comes in.
 */
#include <string.h>

#include "api/mcp/lines.h"
#include "api/mcp/reply.h"
#include "tests/fuzz/support/target.h"

/* Small, so that inputs reach it. */
#define FUZZED_LINE_BYTES 1024

static bool initialized;

static void require_message(const struct buffer *line, const struct token *id)
{
    CLEANUP(json_free) struct json_document document;
    struct error error;
    REQUIRE(!line->failed && strchr(line->data, '\n') == line->data + line->size - 1);
    REQUIRE(!json_parse(&document, line->data, line->size, &error));
    struct json echoed = json_member(json_root(&document), "id");
    REQUIRE(id->kind == JSON_NULL ? !json_present(echoed) : json_is(echoed, id->kind));
    REQUIRE(id->kind != JSON_NUMBER || !strcmp(json_scalar(echoed), id->text));
}

static void answer_call(const struct request *request, struct buffer *line)
{
    const struct arguments *arguments = &request->arguments;
    enum tool tool = request->tool;
    if (!request->error.code) {
        REQUIRE(tool != TOOL_RUN || arguments->command);
        REQUIRE((tool != TOOL_READ_FILE && tool != TOOL_WRITE_FILE && tool != TOOL_EDIT_FILE) ||
                arguments->path);
        REQUIRE(tool != TOOL_WRITE_FILE || arguments->content);
        REQUIRE(tool != TOOL_EDIT_FILE || (arguments->old_string && arguments->new_string));
    }
    reply_progress(line, request, 1, "");
    require_message(line, &(struct token){JSON_NULL, ""});
    buffer_truncate(line, 0);
    struct tool_result result = {.text = BUFFER_INIT(MIB), .is_error = request->error.code};
    buffer_printf(&result.text, "%s%s", request->error.text, arguments->command ?: arguments->path ?: "");
    reply_tool_result(line, request, &result);
    buffer_free(&result.text);
}

static void on_line(const char *text, size_t size)
{
    CLEANUP(request_free) struct request request;
    AUTO_BUFFER struct buffer line = BUFFER_INIT(REPLY_MAX_BYTES);
    REQUIRE(size <= FUZZED_LINE_BYTES);
    request_decode(text, size, initialized, &request);
    initialized |= request.kind == REQUEST_INITIALIZE;
    if (request.kind == REQUEST_IGNORED || request.kind == REQUEST_CANCEL)
        return;
    REQUIRE(request.kind == REQUEST_REFUSED ? *request.error.text : request.id.kind != JSON_NULL);
    if (request.kind == REQUEST_CALL_TOOL)
        answer_call(&request, &line);
    else
        reply_plainly(&line, &request, "");
    require_message(&line, &request.id);
}

static void on_long_line(const struct token *id)
{
    AUTO_BUFFER struct buffer line = BUFFER_INIT(REPLY_MAX_BYTES);
    reply_error(&line, id, RPC_INVALID_REQUEST, "too long", NULL);
    require_message(&line, id);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader input = READER_INIT(data, size);
    struct lines lines = {on_line, on_long_line, .line = BUFFER_INIT(FUZZED_LINE_BYTES)};
    size_t piece = reader_u8(&input) + 1;
    initialized = false;
    while (input.size) {
        size_t length = MIN(piece, input.size);
        lines_feed(&lines, reader_take(&input, length), length);
    }
    lines_finish(&lines);
    return 0;
}
