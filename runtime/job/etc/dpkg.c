#include "runtime/job/etc/dpkg.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <nettle/base16.h>
#include <nettle/md5.h>
#include <stdlib.h>
#include <string.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/path.h"

#define MAX_TABLE_BYTES (256 * MIB)
#define UCF_TABLE "/var/lib/ucf/hashfile"
/* A line of md5sum(1) has the digest, two spaces and the path. */
#define SUM_PATH_OFFSET (DPKG_DIGEST_LENGTH + 2)

struct database {
    struct dpkg_contents *contents;
    size_t ucf_count; /* the first files are ucf's, sorted by digest */
    struct buffer text;
    bool in_conffiles;
    int err;
};

typedef void line_reader(struct database *database, char *line);

static void add_file(struct database *database, const char *path, const char *digest, bool shipped)
{
    if (!path_within(path, "/etc") || path_climbs(path) ||
        strnlen(digest, DPKG_DIGEST_LENGTH) < DPKG_DIGEST_LENGTH)
        return;
    struct dpkg_file *file = buffer_extend(&database->contents->files, sizeof(*file));
    if (!file || !(file->path = memory_string(path))) {
        database->err = -ENOMEM;
        return;
    }
    memcpy(file->digest, digest, sizeof(file->digest));
    file->shipped = shipped;
}

/*
 * ucf notes what a package's script has made, which can hold the user's answers. Such a file counts only if
 * it is a plain copy of one in a package, as PHP's are.
 */
static void read_ucf_line(struct database *database, char *line)
{
    if (strlen(line) > SUM_PATH_OFFSET)
        add_file(database, line + SUM_PATH_OFFSET, line, false);
}

/* The field has a line " PATH DIGEST [FLAG...]" for each file, and PATH can have spaces. */
static void read_status_line(struct database *database, char *line)
{
    if (line[0] != ' ')
        database->in_conffiles = !strcmp(line, "Conffiles:");
    for (char *space; database->in_conffiles && (space = strrchr(line, ' ')) && space != line;) {
        *space = '\0';
        if (strlen(space + 1) == DPKG_DIGEST_LENGTH) {
            add_file(database, line + 1, space + 1, true);
            return;
        }
    }
}

static int compare_digests(const void *left, const void *right)
{
    return memcmp(((const struct dpkg_file *)left)->digest, ((const struct dpkg_file *)right)->digest,
                  DPKG_DIGEST_LENGTH);
}

static void confirm_ucf_files(struct database *database, const char *digest)
{
    struct dpkg_file key, *files = (struct dpkg_file *)database->contents->files.data;
    memcpy(key.digest, digest, sizeof(key.digest));
    struct dpkg_file *found = bsearch(&key, files, database->ucf_count, sizeof(key), compare_digests);
    while (found && found > files && !compare_digests(found - 1, &key))
        found--;
    for (; found && found < files + database->ucf_count && !compare_digests(found, &key); found++)
        found->shipped = true;
}

static void read_sum_line(struct database *database, char *line)
{
    if (strlen(line) <= SUM_PATH_OFFSET)
        return;
    if (database->ucf_count)
        confirm_ucf_files(database, line);
    line[SUM_PATH_OFFSET - 1] = '/';
    add_file(database, line + SUM_PATH_OFFSET - 1, line, true);
}

static void read_list_line(struct database *database, char *line)
{
    if (!path_within(line, "/etc") || path_climbs(line))
        return;
    char **name = buffer_extend(&database->contents->names, sizeof(*name));
    if (!name || !(*name = memory_string(line)))
        database->err = -ENOMEM;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

/* Many packages name the same directory. */
static void drop_repeated_names(struct buffer *list)
{
    char **names = (char **)list->data;
    size_t count = list->size / sizeof(*names), kept = 0;
    if (count)
        qsort(names, count, sizeof(*names), compare_names);
    for (size_t i = 0; i < count; i++) {
        if (kept && !strcmp(names[kept - 1], names[i]))
            memory_free(names[i]);
        else
            names[kept++] = names[i];
    }
    buffer_truncate(list, kept * sizeof(*names));
}

/* A table that is missing or closed to the user counts as empty. */
static void read_table(struct database *database, int directory, const char *name, line_reader *read_line)
{
    buffer_truncate(&database->text, 0);
    AUTO_CLOSE int fd = openat(directory, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    int err = fd < 0 ? -errno : buffer_read_fd(&database->text, fd);
    if (err && err != -ENOENT && err != -EACCES)
        database->err = err;
    for (char *line = database->text.data, *end; !database->err && line && *line; line = end) {
        end = strchrnul(line, '\n');
        if (*end)
            *end++ = '\0';
        read_line(database, line);
    }
}

/* dpkg replaces these files by renaming, so the directory's stamp stands for them all. */
static void read_package_tables(struct database *database)
{
    DIR *stream = opendir(DPKG_DIRECTORY "/info");
    if (!stream) {
        database->err = errno == ENOENT || errno == EACCES ? database->err : -errno;
        return;
    }
    for (const struct dirent *entry; !database->err && (entry = readdir(stream));) {
        if (!fnmatch("*.md5sums", entry->d_name, 0))
            read_table(database, dirfd(stream), entry->d_name, read_sum_line);
        else if (!fnmatch("*.list", entry->d_name, 0))
            read_table(database, dirfd(stream), entry->d_name, read_list_line);
    }
    closedir(stream);
}

int dpkg_read(struct stamps *stamps, struct dpkg_contents *out)
{
    struct stat status;
    struct database database = {.contents = out, .text = BUFFER_INIT(MAX_TABLE_BYTES)};
    *out = (struct dpkg_contents){BUFFER_INIT(MAX_TABLE_BYTES), BUFFER_INIT(MAX_TABLE_BYTES)};
    if (stamps_take(stamps, DPKG_DIRECTORY "/status", &status))
        return 0;
    stamps_take(stamps, DPKG_DIRECTORY "/info", &status);
    stamps_take(stamps, UCF_TABLE, &status);

    read_table(&database, AT_FDCWD, UCF_TABLE, read_ucf_line);
    database.ucf_count = out->files.size / sizeof(struct dpkg_file);
    if (database.ucf_count)
        qsort(out->files.data, database.ucf_count, sizeof(struct dpkg_file), compare_digests);
    read_table(&database, AT_FDCWD, DPKG_DIRECTORY "/status", read_status_line);
    read_package_tables(&database);
    buffer_free(&database.text);
    if (!database.err)
        drop_repeated_names(&out->names);
    return database.err;
}

void dpkg_contents_free(struct dpkg_contents *contents)
{
    buffer_for_each (file, &contents->files, struct dpkg_file)
        memory_free(file->path);
    buffer_for_each (name, &contents->names, char *)
        memory_free(*name);
    buffer_free(&contents->files);
    buffer_free(&contents->names);
}

bool dpkg_is_as_shipped(const struct dpkg_file *file, const struct buffer *bytes)
{
    struct md5_ctx context;
    uint8_t digest[MD5_DIGEST_SIZE];
    char text[DPKG_DIGEST_LENGTH];
    md5_init(&context);
    md5_update(&context, bytes->size, (const uint8_t *)buffer_text(bytes));
    md5_digest(&context, sizeof(digest), digest);
    base16_encode_update(text, sizeof(digest), digest);
    return file->shipped && !memcmp(text, file->digest, sizeof(text));
}
