#include "rootfs-tools/blob.h"

#include <errno.h>

#include "base/fd.h"
#include "base/rooted_path.h"
#include "base/text.h"

bool blob_exists(int directory, const char *path)
{
    AUTO_CLOSE int place = rooted_path_open(directory, path, false);
    return place >= 0;
}

int blob_open(int directory, const char *path, struct error *error)
{
    int fd = rooted_path_open_regular(directory, path);
    if (fd == -EINVAL)
        return error_set(error, EINVAL, "%s is not a regular file", TEXT_SHOW(path));
    return fd < 0 ? error_system(error, -fd, "%s", TEXT_SHOW(path)) : fd;
}

int blob_mismatch(const struct blob *blob, struct error *error)
{
    return error_set(error, EBADMSG, "%s does not match its digest; save or copy the image again",
                     TEXT_SHOW(blob->path));
}

int blob_read(int directory, const struct blob *blob, struct buffer *text, struct error *error)
{
    AUTO_CLOSE int fd = blob_open(directory, blob->path, error);
    if (fd < 0)
        return fd;
    int err = buffer_read_fd(text, fd);
    if (err)
        return error_system(error, -err, "%s", TEXT_SHOW(blob->path));
    struct digest_check check;
    digest_start(&check, blob->digest);
    digest_add(&check, text->data, text->size);
    return digest_matches(&check) ? 0 : blob_mismatch(blob, error);
}

int blob_parse(int directory, const struct blob *blob, struct json_document *document, struct error *error)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(JSON_MAX_BYTES);
    *document = (struct json_document){0};
    int err = blob_read(directory, blob, &text, error);
    if (!err && json_parse(document, buffer_text(&text), text.size, error))
        return error_prefix(error, "%s", TEXT_SHOW(blob->path));
    return err;
}
