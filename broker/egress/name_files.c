#include "broker/egress/name_files.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/fd.h"

#define BLANKS " \t\r"
#define LARGEST_SETTINGS (64 * KIB)

/* The next line without its comment, or NULL. */
static char *next_line(char **text)
{
    char *line = strsep(text, "\n");
    if (line)
        line[strcspn(line, "#;")] = '\0';
    return line;
}

/* NULL after the last. */
static char *next_word(char **line)
{
    char *word;
    do
        word = strsep(line, BLANKS);
    while (word && !*word);
    return word;
}

static void note_server(char *word, struct name_settings *out)
{
    struct name_server server = {0};
    const char *address = strsep(&word, "%");
    if (word)
        server.scope = if_nametoindex(word);
    if (address && egress_address_parse(address, &server.address) && out->server_count < NAME_MAX_SERVERS)
        out->servers[out->server_count++] = server;
}

void name_files_parse_settings(char *text, struct name_settings *out)
{
    *out = (struct name_settings){0};
    for (char *line; (line = next_line(&text));) {
        const char *key = next_word(&line);
        if (key && !strcmp(key, "nameserver"))
            note_server(next_word(&line), out);
        if (!key || (strcmp(key, "search") != 0 && strcmp(key, "domain") != 0))
            continue;
        out->domain_count = 0;
        for (const char *word; out->domain_count < NAME_MAX_DOMAINS && (word = next_word(&line));)
            out->domain_count += egress_name_parse(word, strlen(word), out->domains[out->domain_count]);
    }
}

void name_files_parse_hosts(char *text, void (*visit)(const char *name, const struct ip_address *address))
{
    for (char *line; (line = next_line(&text));) {
        struct ip_address address;
        char name[EGRESS_NAME_BYTES];
        const char *word = next_word(&line);
        if (!word || !egress_address_parse(word, &address))
            continue;
        while ((word = next_word(&line)))
            if (egress_name_parse(word, strlen(word), name))
                visit(name, &address);
    }
}

bool name_files_read(const char *path, int fd_directory, struct buffer *out)
{
    /*
     * Anything may be at that name, and reading a FIFO or /proc/kmsg would block. A bound procfs has links
     * out of the root.
     */
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS};
    AUTO_CLOSE int handle = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
    struct stat status;
    struct statfs system;
    if (fstat(handle, &status) || !S_ISREG(status.st_mode) || fstatfs(handle, &system) ||
        system.f_type == PROC_SUPER_MAGIC)
        return false;
    char number[12];
    snprintf(number, sizeof(number), "%d", handle);
    AUTO_CLOSE int fd = openat(fd_directory, number, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && !buffer_read_fd(out, fd) && out->size;
}

void name_files_read_settings(int fd_directory, struct name_settings *out)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(LARGEST_SETTINGS);
    name_files_parse_settings(name_files_read("/etc/resolv.conf", fd_directory, &text) ? text.data : NULL,
                              out);
}
