/* The tools for files. They act as the sandbox's user, under its rules, through runtime/sandbox/files.h. */
#include "runtime/sandbox/files.h"

#include <errno.h>
#include <inttypes.h>
#include <nettle/base64.h>
#include <stdio.h>
#include <string.h>

#include "api/mcp/excerpt.h"
#include "api/mcp/tools.h"
#include "base/text.h"
#include "base/utf8.h"

#define CHUNK_BYTES (64 * KIB)
#define MAX_IMAGE_BYTES (5 * MIB)
#define MAX_READ_BYTES (256 * MIB)
#define MAX_EDIT_BYTES (16 * MIB)
#define MAX_ENTRIES 100000
#define NEW_FILE_MODE 0644

/* Adds what a model can do about a failure of the file service. */
static int advise(struct error *error)
{
    const struct error plain = *error;
    const char *advice = NULL;
    if (plain.code == EROFS)
        advice = "That place is read-only in the sandbox; write elsewhere, as in /tmp.";
    else if (plain.code == EACCES || plain.code == EPERM)
        advice = "The file's mode or one of the user's rules forbids it. Only the user can change a rule.";
    else if (plain.code == ENOSPC || plain.code == EDQUOT)
        advice = "Delete some files, or ask the user for a larger --disk.";
    else if (plain.code == ENOENT)
        advice =
            "The sandbox has only the user's files that were shared with it; list_files shows what there is.";
    return advice ? error_set(error, plain.code, "%s. %s", plain.text, advice) : -plain.code;
}

static int begin(struct call *call, struct files_session **files, struct error *error)
{
    return files_begin(&call->sandbox, NULL, files, error);
}

/* Appends the open file's bytes from `out->size` on, until `out` has `size` of them or the file ends. */
static int read_up_to(struct files_session *files, struct buffer *out, size_t size, struct error *error)
{
    char chunk[CHUNK_BYTES];
    for (ssize_t length = 1; length && out->size < size;) {
        length = files_read(files, out->size, chunk, MIN(sizeof(chunk), size - out->size), error);
        if (length < 0)
            return (int)length;
        buffer_append(out, chunk, (size_t)length);
        if (out->failed)
            return error_set(error, ENOMEM, "out of memory");
    }
    return 0;
}

static bool has_at(const struct buffer *bytes, size_t offset, const char *mark)
{
    return bytes->size >= offset + strlen(mark) && !memcmp(bytes->data + offset, mark, strlen(mark));
}

static const char *image_type_of(const struct buffer *start)
{
    if (has_at(start, 0, "\x89PNG\r\n\x1a\n"))
        return "image/png";
    if (has_at(start, 0, "\xff\xd8\xff"))
        return "image/jpeg";
    if (has_at(start, 0, "GIF87a") || has_at(start, 0, "GIF89a"))
        return "image/gif";
    return has_at(start, 0, "RIFF") && has_at(start, 8, "WEBP") ? "image/webp" : NULL;
}

static int read_image(struct call *call, struct files_session *files, struct buffer *bytes,
                      struct error *error)
{
    if (read_up_to(files, bytes, MAX_IMAGE_BYTES + 1, error))
        return advise(error);
    if (bytes->size > MAX_IMAGE_BYTES)
        return error_set(error, EFBIG, "The picture is larger than %lu MiB. Make a smaller copy with run.",
                         MAX_IMAGE_BYTES / MIB);
    char *encoded = buffer_extend(&call->result.text, BASE64_ENCODE_RAW_LENGTH(bytes->size));
    if (encoded)
        base64_encode_raw(encoded, bytes->size, (const uint8_t *)bytes->data);
    return 0;
}

static int check_is_text(const char *path, const struct buffer *start, struct error *error)
{
    if (has_at(start, 0, "\xff\xfe") || has_at(start, 0, "\xfe\xff"))
        return error_set(error, EILSEQ,
                         "%s is in UTF-16. Convert it with run, as by iconv -f UTF-16 -t UTF-8.",
                         TEXT_SHOW(path));
    if (memchr(buffer_text(start), '\0', MIN(start->size, CHUNK_BYTES)))
        return error_set(error, EILSEQ, "%s is neither text nor a picture. Look at it with run, as by od.",
                         TEXT_SHOW(path));
    return 0;
}

static bool is_utf8(const struct buffer *text)
{
    for (size_t at = 0, length; at < text->size; at += length)
        if (!(length = utf8_decode((const uint8_t *)text->data + at, text->size - at, &(uint32_t){0})))
            return false;
    return true;
}

struct line_range {
    uint64_t first, end; /* the lines to keep, counting from 1 */
    uint64_t next;       /* the line that the next byte belongs to */
    bool is_open;        /* that line has begun */
};

static void keep_lines(struct line_range *range, struct reader bytes, struct excerpt *out)
{
    while (bytes.size && range->next < range->end) {
        const uint8_t *newline = memchr(bytes.data, '\n', bytes.size);
        size_t length = newline ? (size_t)(newline - bytes.data) + 1 : bytes.size;
        const void *line = reader_take(&bytes, length);
        if (range->next >= range->first)
            excerpt_add(out, line, length);
        range->is_open = !newline;
        range->next += !range->is_open;
    }
}

static int read_text(struct call *call, struct files_session *files, uint64_t size, struct error *error)
{
    const struct arguments *arguments = &call->request.arguments;
    uint64_t first = MAX(arguments->offset, 1), position = 0;
    struct line_range range = {first, arguments->limit ? first + arguments->limit : UINT64_MAX, 1, false};
    AUTO_EXCERPT struct excerpt text = excerpt_make(EXCERPT_FILE_BYTES);
    char chunk[CHUNK_BYTES];
    for (ssize_t length = 1; length && range.next < range.end && !call_is_cancelled(call);
         position += (size_t)length) {
        if ((arguments->limit ? position : MAX(position, size)) > MAX_READ_BYTES)
            return error_set(error, EFBIG, "%s is larger than %lu MiB. Use run, with head, tail or grep.",
                             TEXT_SHOW(arguments->path), MAX_READ_BYTES / MIB);
        if ((length = files_read(files, position, chunk, sizeof(chunk), error)) < 0)
            return advise(error);
        keep_lines(&range, READER_INIT(chunk, (size_t)length), &text);
    }
    uint64_t lines = range.next - !range.is_open;
    char advice[128];
    snprintf(advice, sizeof(advice),
             "the text goes on to line %" PRIu64 ": give offset and limit to read a part", lines);
    excerpt_take(&text, advice, &call->result.text);
    if (!lines)
        call_add_note(call, "the file is empty");
    else if (lines < first)
        call_add_note(call, "the file ends at line %" PRIu64, lines);
    else if (!is_utf8(&call->result.text))
        call_add_note(call, "the file is not in UTF-8, so some bytes are shown as U+FFFD");
    return 0;
}

int tool_read_file(struct call *call, struct error *error)
{
    const char *path = call->request.arguments.path;
    AUTO_FILES struct files_session *files = NULL;
    AUTO_BUFFER struct buffer start = BUFFER_INIT(MAX_IMAGE_BYTES + 1);
    struct files_status status;
    if (begin(call, &files, error) || files_open(files, path, &status, error) ||
        read_up_to(files, &start, CHUNK_BYTES, error))
        return advise(error);
    if ((call->result.image_type = image_type_of(&start)))
        return read_image(call, files, &start, error);
    return check_is_text(path, &start, error) ?: read_text(call, files, status.size, error);
}

static int write_whole(struct files_session *files, const char *path, const char *bytes, size_t size,
                       struct error *error)
{
    if (files_create(files, path, NEW_FILE_MODE, FILES_PARENTS, error) ||
        files_write(files, bytes, size, error) || files_commit(files, NULL, error))
        return advise(error);
    return 0;
}

int tool_write_file(struct call *call, struct error *error)
{
    const struct arguments *arguments = &call->request.arguments;
    size_t size = strlen(arguments->content);
    AUTO_FILES struct files_session *files = NULL;
    if (begin(call, &files, error) || write_whole(files, arguments->path, arguments->content, size, error))
        return -error->code;
    buffer_printf(&call->result.text, "Wrote %zu bytes to %s.", size, TEXT_SHOW(arguments->path));
    return 0;
}

static void append_with_line_ends(struct buffer *out, const char *text, bool windows)
{
    for (const char *at = text; *at;) {
        size_t length = strcspn(at, "\n");
        buffer_append(out, at, length);
        at += length;
        if (*at)
            buffer_printf(out, "%s", windows && (at == text || at[-1] != '\r') ? "\r\n" : "\n");
        at += *at != '\0';
    }
}

static const char *find_from(const struct buffer *text, const char *from, const struct buffer *wanted)
{
    return memmem(from, (size_t)(buffer_text(text) + text->size - from), wanted->data, wanted->size);
}

/* Returns how many it has replaced, or -errno. A model sees no carriage returns, and so writes none. */
static ssize_t replace(const struct arguments *arguments, const struct buffer *text, struct buffer *out,
                       struct error *error)
{
    AUTO_BUFFER struct buffer old = BUFFER_INIT(2 * MAX_EDIT_BYTES), new = BUFFER_INIT(2 * MAX_EDIT_BYTES);
    const char *rest = buffer_text(text), *newline = memchr(rest, '\n', text->size), *found = NULL;
    for (int windows = newline && newline > rest && newline[-1] == '\r'; windows >= 0 && !found; windows--) {
        buffer_truncate(&old, 0);
        buffer_truncate(&new, 0);
        append_with_line_ends(&old, arguments->old_string, windows);
        append_with_line_ends(&new, arguments->new_string, windows);
        if (old.failed || new.failed)
            return error_set(error, ENOMEM, "out of memory");
        found = find_from(text, rest, &old);
    }
    if (!found)
        return error_set(error, ENOENT, "old_string is not in %s. Read the file, and copy the text exactly.",
                         TEXT_SHOW(arguments->path));
    if (!arguments->replace_all && find_from(text, found + 1, &old))
        return error_set(error, EEXIST,
                         "old_string is in %s more than once. Include more of the text around it, "
                         "or set replace_all.",
                         TEXT_SHOW(arguments->path));
    ssize_t count = 0;
    for (; found && !out->failed; found = find_from(text, rest, &old), count++) {
        buffer_append(out, rest, (size_t)(found - rest));
        buffer_append(out, buffer_text(&new), new.size);
        rest = found + old.size;
    }
    buffer_append(out, rest, (size_t)(text->data + text->size - rest));
    return out->failed ? error_set(error, EFBIG, "The edited file would be too large. Use run, with sed.")
                       : count;
}

int tool_edit_file(struct call *call, struct error *error)
{
    const struct arguments *arguments = &call->request.arguments;
    if (!*arguments->old_string)
        return error_set(error, EINVAL, "old_string is empty. To create a file, use write_file.");
    AUTO_FILES struct files_session *files = NULL;
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MAX_EDIT_BYTES + 1),
                              edited = BUFFER_INIT(2 * MAX_EDIT_BYTES);
    if (begin(call, &files, error) || files_open(files, arguments->path, NULL, error) ||
        read_up_to(files, &text, MAX_EDIT_BYTES + 1, error))
        return advise(error);
    files_close(files);
    if (text.size > MAX_EDIT_BYTES)
        return error_set(error, EFBIG, "%s is larger than %lu MiB. Use run, with sed.",
                         TEXT_SHOW(arguments->path), MAX_EDIT_BYTES / MIB);
    ssize_t count = check_is_text(arguments->path, &text, error) ?: replace(arguments, &text, &edited, error);
    if (count < 0 || write_whole(files, arguments->path, buffer_text(&edited), edited.size, error))
        return -error->code;
    buffer_printf(&call->result.text, "Replaced %zd occurrence%s in %s.", count, count == 1 ? "" : "s",
                  TEXT_SHOW(arguments->path));
    return 0;
}

struct listing {
    const struct call *call;
    struct excerpt text;
    size_t count;
};

static int list_entry(const struct files_entry *entry, void *context)
{
    struct listing *listing = context;
    AUTO_BUFFER struct buffer line = BUFFER_INIT(MIB);
    text_append(&line, entry->path, strlen(entry->path));
    if (S_ISDIR(entry->status.mode))
        buffer_printf(&line, "/");
    else if (entry->target)
        buffer_printf(&line, "\t-> %s", TEXT_SHOW(entry->target));
    else if (S_ISREG(entry->status.mode))
        buffer_printf(&line, "\t%" PRIu64, entry->status.size);
    buffer_printf(&line, "\n");
    excerpt_add(&listing->text, line.data, line.size);
    return ++listing->count == MAX_ENTRIES || call_is_cancelled(listing->call);
}

int tool_list_files(struct call *call, struct error *error)
{
    const struct arguments *arguments = &call->request.arguments;
    const char *path = arguments->path && *arguments->path ? arguments->path : ".";
    unsigned depth = (unsigned)MIN(MAX(arguments->depth, 1), PATH_MAX);
    AUTO_FILES struct files_session *files = NULL;
    struct listing listing = {call, excerpt_make(EXCERPT_OUTPUT_BYTES), 0};
    int result = begin(call, &files, error) ?: files_list(files, path, depth, list_entry, &listing, error);
    excerpt_take(&listing.text, "list a smaller directory, or fewer levels", &call->result.text);
    if (result > 0)
        call_add_note(call, "stopped after %d entries", MAX_ENTRIES);
    else if (!listing.count)
        call_add_note(call, "the directory is empty");
    return result < 0 ? advise(error) : 0;
}
