#include "protocol/snapshot/client.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/waiting.h"
#include "protocol/snapshot/channels.h"
#include "protocol/snapshot/writer.h"

#define ANSWER_TIMEOUT (60 * SECOND)
#define MAX_TABLE_BYTES (2 * GIB)
/* Keeps the sum of the bounds from overflowing. */
#define MAX_PARENT_BYTES (UINT64_C(1) << 60)
/* A pack is shared only if the files that are wanted of it make up at least this part of it. */
#define MIN_SHARE_OF_PACK 4

struct parent_object {
    uint64_t wanted_bytes;
    int linked_as; /* 0 until it is tried; negative if its files have to be copied */
};

struct parent {
    struct snapshot_reader *reader; /* NULL if there is none */
    struct parent_object *objects;  /* by number */
    bool in_store;
};

struct capture {
    int channel;
    const struct capture_target *target;
    struct snapshot_writer *writer;
    struct parent base, latest;
    bool withheld;
    struct buffer table;
    struct buffer sent;       /* a struct snapshot_file for each CAPTURE_BYTES and CAPTURE_FILE */
    uint32_t *sent_positions; /* by node: its position in `sent`, from 1 */
    uint32_t node_count;
    uint64_t room, table_room;
    int64_t last_progress;
    bool store_failed; /* the error is of writing the snapshot */

    /* The last message */
    int fd;
    size_t stored;
    struct {
        struct capture_message head;
        char bytes[SNAPSHOT_MAX_PACKED_BYTES];
    } message;
};

static void free_capture(struct capture **variable)
{
    struct capture *capture = *variable;
    if (!capture)
        return;
    snapshot_writer_free(capture->writer);
    snapshot_reader_close(capture->base.reader);
    snapshot_reader_close(capture->latest.reader);
    memory_free(capture->base.objects);
    memory_free(capture->latest.objects);
    memory_free(capture->sent_positions);
    buffer_free(&capture->table);
    buffer_free(&capture->sent);
    fd_close(&capture->fd);
    memory_free(capture);
}

/* The channel does not block, so a sentry that reads nothing cannot hold the client. */
static int send_message(const struct capture *capture, struct capture_message message)
{
    int err = fd_send(capture->channel, &message, sizeof(message), -1);
    return err == -EPIPE || err == -ECONNRESET ? -ESRCH : err == -EAGAIN ? -ETIMEDOUT : err;
}

static int receive_message(struct capture *capture)
{
    fd_close(&capture->fd);
    ssize_t size;
    while ((size = fd_receive(capture->channel, &capture->message, sizeof(capture->message), &capture->fd)) ==
           -EAGAIN)
        if (!waiting_for_input(capture->channel, ANSWER_TIMEOUT))
            return -ETIMEDOUT;
    const struct capture_message *head = &capture->message.head;
    if (size < (ssize_t)sizeof(*head))
        return !size || size == -ECONNRESET ? -ESRCH : -EPROTO;
    capture->stored = (size_t)size - sizeof(*head);
    if (head->type == CAPTURE_FAILED)
        return head->number && head->number <= EHWPOISON ? -(int)head->number : -EPROTO;
    return 0;
}

static int exchange(struct capture *capture, struct capture_message request, enum capture_message_type answer)
{
    int err = send_message(capture, request) ?: receive_message(capture);
    return !err && capture->message.head.type != answer ? -EPROTO : err;
}

static int open_parent(int directory, const struct snapshot_id *id, struct parent *parent)
{
    AUTO_SNAPSHOT_READER struct snapshot_reader *reader = NULL;
    int err = directory < 0 ? -ENOENT : snapshot_reader_open(directory, &reader);
    if (err)
        return err;
    const struct snapshot_header *header = snapshot_reader_header(reader);
    if (memcmp(&header->id, id, sizeof(*id)) != 0)
        return -EPROTO;
    parent->objects = memory_array(header->object_count + 1, sizeof(*parent->objects));
    if (!parent->objects)
        return -ENOMEM;
    parent->reader = reader;
    reader = NULL;
    return 0;
}

static void find_in_store(const struct capture_target *target, const struct snapshot_id *id,
                          struct parent *parent)
{
    AUTO_CLOSE int directory = snapshot_id_is_set(id) ? target->open_parent(target->context, id) : -1;
    parent->in_store = !open_parent(directory, id, parent);
}

static int open_parents(struct capture *capture, const struct capture_target *target)
{
    const struct capture_message *parents = &capture->message.head;
    int err = exchange(capture, (struct capture_message){.type = CAPTURE_ASK}, CAPTURE_PARENTS);
    if (err)
        return err;
    find_in_store(target, &parents->latest, &capture->latest);
    find_in_store(target, &parents->base, &capture->base);
    return capture->base.reader || capture->fd < 0 ? 0
                                                   : open_parent(capture->fd, &parents->base, &capture->base);
}

static int note_store_result(struct capture *capture, int result)
{
    capture->store_failed |= result < 0 && result != -EINVAL;
    return result;
}

/* What a parent has may all have to be copied. A file's hole can be filled with zeroes up to a page. */
static void add_room_for(struct capture *capture, const struct parent *parent)
{
    const struct snapshot_header *header = parent->reader ? snapshot_reader_header(parent->reader) : NULL;
    if (!header)
        return;
    capture->room +=
        MIN(header->data_bytes, MAX_PARENT_BYTES) + (uint64_t)header->node_count * SNAPSHOT_PAGE_BYTES;
    capture->table_room += 2 * snapshot_layout_of(header).end;
}

static int reserve(struct capture *capture, uint64_t bytes)
{
    const struct capture_target *target = capture->target;
    return target->reserve
               ? note_store_result(capture, target->reserve(target->context, bytes + SNAPSHOT_PAGE_BYTES))
               : 0;
}

static int add_bytes(void *context, uint64_t offset, const void *bytes, size_t size)
{
    struct capture *capture = context;
    if (size > capture->room)
        return -E2BIG;
    capture->room -= size;
    return reserve(capture, size)
               ?: note_store_result(capture, snapshot_writer_add_bytes(capture->writer, offset, bytes, size));
}

static int add_bytes_and_report(void *context, uint64_t offset, const void *bytes, size_t size)
{
    struct capture *capture = context;
    int err = add_bytes(capture, offset, bytes, size);
    if (err || clock_now() - capture->last_progress < SECOND)
        return err;
    capture->last_progress = clock_now();
    return send_message(capture, (struct capture_message){.type = CAPTURE_PROGRESS});
}

static bool is_regular_file(int fd, uint64_t size)
{
    struct stat status;
    return !fstat(fd, &status) && S_ISREG(status.st_mode) && (uint64_t)status.st_size == size;
}

static int save_file(struct capture *capture)
{
    const struct capture_message *head = &capture->message.head;
    bool attached = head->type == CAPTURE_FILE;
    if ((attached ? !is_regular_file(capture->fd, head->size) : head->type != CAPTURE_BYTES) ||
        head->number > capture->node_count || capture->sent_positions[head->number])
        return -EPROTO;
    struct snapshot_file file;
    int err = note_store_result(capture, snapshot_writer_begin_file(capture->writer, head->size));
    if (!err && attached) {
        snapshot_writer_try_clone(capture->writer, capture->fd);
        err = snapshot_read_extents(capture->fd, head->size, add_bytes_and_report, capture)
                  ?: send_message(capture, (struct capture_message){.type = CAPTURE_SAVED});
    } else if (!err) {
        err = add_bytes(capture, 0, capture->message.bytes, capture->stored);
    }
    if (!err)
        err = note_store_result(capture, snapshot_writer_end_file(capture->writer, &file));
    if (err)
        return err;
    file.blocks = head->blocks;
    buffer_append(&capture->sent, &file, sizeof(file));
    capture->sent_positions[head->number] = (uint32_t)(capture->sent.size / sizeof(file));
    return capture->sent.failed ? -ENOMEM : 0;
}

static int append_to_table(void *context, uint64_t offset, const void *bytes, size_t size)
{
    struct buffer *table = context;
    if (offset != table->size)
        return -EPROTO;
    buffer_append(table, bytes, size);
    return table->failed ? -ENOMEM : 0;
}

/* The table is read last, since guests may be waiting for the bytes to be saved. */
static int receive_all(struct capture *capture)
{
    const struct capture_message *head = &capture->message.head;
    add_room_for(capture, &capture->base);
    add_room_for(capture, &capture->latest);
    int err = exchange(capture, (struct capture_message){CAPTURE_BEGIN, .number = !!capture->latest.reader},
                       CAPTURE_TABLE);
    if (err)
        return err;
    AUTO_CLOSE int table = fd_take(&capture->fd);
    uint64_t table_bytes = head->size;
    if (head->number > SNAPSHOT_MAX_RECORDS || table_bytes > MIN(capture->table_room, MAX_TABLE_BYTES))
        return -EFBIG;
    if (!is_regular_file(table, table_bytes) || head->number > table_bytes / sizeof(struct table_node))
        return -EPROTO;
    capture->node_count = head->number;
    capture->sent_positions = memory_array(head->number + 1, sizeof(uint32_t));
    if (!capture->sent_positions)
        return -ENOMEM;
    while (!(err = receive_message(capture)) && head->type != CAPTURE_END)
        if ((err = save_file(capture)))
            return err;
    return err ?: reserve(capture, table_bytes) ?: snapshot_read_extents(table, table_bytes, append_to_table, &capture->table);
}

struct table_record {
    uint32_t type;
    union {
        struct table_node node;
        struct snapshot_entry entry;
        struct snapshot_origin origin;
        struct snapshot_tree tree;
    };
    struct snapshot_node_texts texts;
    char text[PATH_MAX]; /* a name or a place */
};

static void take_text(struct reader *table, size_t size, struct table_record *out)
{
    table->failed |= size >= sizeof(out->text);
    size = MIN(size, sizeof(out->text) - 1);
    reader_copy(table, out->text, size);
    out->text[size] = '\0';
}

/* False at the end of the table, and then `table->failed` says whether it is malformed. */
static bool next_record(struct reader *table, struct table_record *out)
{
    if (!table->size || !reader_copy(table, &out->type, sizeof(out->type)))
        return false;
    if (out->type == TABLE_NODE) {
        reader_copy(table, &out->node, sizeof(out->node));
        out->texts.target = reader_split(table, out->node.node.target.size);
        out->texts.lower = reader_split(table, out->node.node.lower.size);
        out->texts.xattrs = reader_split(table, out->node.node.xattrs.size);
    } else if (out->type == TABLE_ENTRY) {
        reader_copy(table, &out->entry, sizeof(out->entry));
        take_text(table, out->entry.name_size, out);
    } else if (out->type == TABLE_TREE) {
        reader_copy(table, &out->tree, sizeof(out->tree));
        take_text(table, out->tree.place.size, out);
    } else if (out->type == TABLE_ORIGIN) {
        reader_copy(table, &out->origin, sizeof(out->origin));
    } else {
        table->failed |= out->type != TABLE_WITHHELD;
    }
    return !table->failed;
}

static struct parent *parent_of(struct capture *capture, const struct table_node *record)
{
    return record->source == TABLE_IN_BASE     ? &capture->base
           : record->source == TABLE_IN_LATEST ? &capture->latest
                                               : NULL;
}

static int read_source(const struct parent *parent, const struct table_node *record,
                       struct snapshot_node *out)
{
    return parent->reader ? snapshot_read_node(parent->reader, record->source_node, out) : -EPROTO;
}

/* Finds how much is wanted of each of the parents' packs. */
static int survey_table(struct capture *capture, struct reader table)
{
    struct table_record record;
    struct snapshot_node source;
    while (next_record(&table, &record)) {
        capture->withheld |= record.type == TABLE_WITHHELD;
        struct parent *parent = record.type == TABLE_NODE ? parent_of(capture, &record.node) : NULL;
        int err = parent ? read_source(parent, &record.node, &source) : 0;
        if (err)
            return err;
        if (parent && source.contents.storage == SNAPSHOT_PACKED)
            parent->objects[source.contents.object].wanted_bytes += source.contents.stored;
    }
    return table.failed ? -EPROTO : 0;
}

/* An object that has been written to is copied instead, which checks its bytes. */
static bool may_share(const struct capture *capture, const struct parent *parent,
                      const struct snapshot_contents *contents)
{
    struct stat status;
    if (!parent->in_store ||
        fstatat(snapshot_reader_directory(parent->reader), snapshot_object_name(contents->object).text,
                &status, AT_SYMLINK_NOFOLLOW) ||
        !S_ISREG(status.st_mode) || status.st_mtime != SNAPSHOT_OBJECT_TIME)
        return false;
    uint64_t wanted = parent->objects[contents->object].wanted_bytes;
    return contents->storage == SNAPSHOT_WHOLE || (!(capture->withheld && parent == &capture->base) &&
                                                   wanted >= (uint64_t)status.st_size / MIN_SHARE_OF_PACK);
}

static int take_from_parent(struct capture *capture, struct parent *parent, const struct table_node *record,
                            struct snapshot_file *out)
{
    struct snapshot_node source;
    int err = read_source(parent, record, &source);
    if (err)
        return err;
    *out = (struct snapshot_file){source.contents, source.size, source.blocks};
    if (source.contents.storage != SNAPSHOT_PACKED && source.contents.storage != SNAPSHOT_WHOLE) {
        out->contents.object = 0;
        return 0;
    }
    int *linked_as = &parent->objects[source.contents.object].linked_as;
    if (!*linked_as)
        *linked_as =
            may_share(capture, parent, &source.contents)
                ? snapshot_writer_link_object(capture->writer, parent->reader, source.contents.object)
                : -1;
    if (*linked_as > 0) {
        out->contents.object = (uint32_t)*linked_as;
        return 0;
    }
    err = note_store_result(capture, snapshot_writer_begin_file(capture->writer, source.size))
              ?: snapshot_read_contents(parent->reader, &source, add_bytes, capture);
    if (!err)
        err = note_store_result(capture, snapshot_writer_end_file(capture->writer, out));
    out->blocks = source.blocks;
    return err;
}

static int add_node(struct capture *capture, uint32_t number, const struct table_record *record)
{
    struct snapshot_node node = record->node.node;
    struct parent *parent = parent_of(capture, &record->node);
    struct snapshot_file file = {
        {.storage = node.contents.storage == SNAPSHOT_BELOW ? SNAPSHOT_BELOW : SNAPSHOT_EMPTY},
        node.size,
        node.blocks};
    bool was_sent = record->node.source == TABLE_SENT;
    if (number > capture->node_count || was_sent != !!capture->sent_positions[number])
        return -EPROTO;
    if (was_sent)
        memcpy(&file, capture->sent.data + (capture->sent_positions[number] - 1) * sizeof(file),
               sizeof(file));
    int err = parent ? take_from_parent(capture, parent, &record->node, &file) : 0;
    node.contents = file.contents;
    node.size = file.size;
    node.blocks = file.blocks;
    if (!err)
        err = snapshot_writer_add_node(capture->writer, &node, &record->texts);
    return MIN(err, 0);
}

static int write_snapshot(struct capture *capture, struct snapshot_header *out)
{
    struct reader table = READER_INIT(capture->table.data, capture->table.size);
    struct snapshot_lineage lineage;
    struct table_record record;
    uint32_t nodes = 0;
    reader_copy(&table, &lineage, sizeof(lineage));
    int err = survey_table(capture, table);
    while (!err && next_record(&table, &record)) {
        if (record.type == TABLE_NODE)
            err = add_node(capture, ++nodes, &record);
        else if (record.type == TABLE_ENTRY)
            err = snapshot_writer_add_entry(capture->writer, record.entry.directory, record.text,
                                            record.entry.child, record.entry.flags);
        else if (record.type == TABLE_ORIGIN)
            err = snapshot_writer_add_origin(capture->writer, &record.origin);
        else if (record.type == TABLE_TREE)
            err =
                snapshot_writer_add_tree(capture->writer, record.text, record.tree.root, record.tree.linked);
    }
    buffer_free(&capture->table);
    return err ? err : note_store_result(capture, snapshot_writer_finish(capture->writer, &lineage, out));
}

static int explain(int code, bool store_failed, struct error *error)
{
    if (store_failed)
        return error_system(error, code, "cannot write the snapshot");
    switch (code) {
    case ESRCH:
    case ETIME:
        return error_set(
            error, ESRCH,
            "during the snapshot the sandbox has ended, was rolled back, or gave up waiting for it");
    case ENOSPC:
        return error_set(error, code, "the disk of the sandbox's scratch folder is full");
    case ETIMEDOUT:
        return error_set(error, code, "the sandbox does not answer; if it is paused, resume it");
    case EBADMSG:
        return error_set(error, code, "the snapshot or image that the sandbox lies on is damaged");
    case EINVAL:
    case EPROTO:
        return error_set(error, EPROTO, "the sandbox has sent a malformed snapshot");
    case EFBIG:
        return error_set(error, code, "the sandbox has more files than a snapshot can hold");
    case E2BIG:
        return error_set(error, code, "the sandbox has sent more bytes than its --disk allows it to have");
    case ENOTSUP:
        return error_set(error, code, "only a sandbox of `csbx up` has snapshots");
    case EBUSY:
        return error_set(error, code, "the sandbox is being rolled back; try again");
    default:
        return error_system(error, code, "cannot read the sandbox's files");
    }
}

int snapshot_capture(int channel, const struct capture_target *target, struct snapshot_header *out,
                     struct error *error)
{
    CLEANUP(free_capture) struct capture *capture = memory_alloc(sizeof(*capture));
    if (!capture)
        return error_set(error, ENOMEM, "out of memory");
    capture->channel = channel;
    capture->fd = -1;
    capture->table = capture->sent = BUFFER_INIT(MAX_TABLE_BYTES);
    capture->target = target;
    capture->room = MIN(target->max_bytes, MAX_PARENT_BYTES);
    capture->table_room = target->max_table_bytes ?: MAX_TABLE_BYTES;
    capture->writer = snapshot_writer_create(target->directory);
    int err = !capture->writer ? -ENOMEM : (int)errno_result(fcntl(channel, F_SETFL, O_NONBLOCK));
    if (!err)
        err = open_parents(capture, target) ?: receive_all(capture) ?: write_snapshot(capture, out);
    if (err)
        return explain(-err, capture->store_failed, error);
    /* If this is lost, the next capture only copies more. */
    send_message(capture, (struct capture_message){CAPTURE_COMMIT, .latest = out->id});
    return 0;
}

int snapshot_request_rollback(int channel, int mount, struct error *error)
{
    int err = fd_send(channel, "", 1, mount);
    if (!err && !waiting_for_input(channel, ANSWER_TIMEOUT))
        return explain(ETIMEDOUT, false, error);
    if (err || fd_receive(channel, error, sizeof(*error), NULL) != sizeof(*error))
        return error_set(error, ESRCH, "the sandbox has ended");
    error_validate(error);
    error->status = 0;
    if (error->code < 0 || error->code > EHWPOISON)
        error->code = EPROTO;
    return -error->code;
}
