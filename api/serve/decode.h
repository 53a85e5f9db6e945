/*
 * The decoders of what clients send. They touch no sandbox and no connection, so tests/fuzz/serve.c reaches
 * all of them. Unless a comment says otherwise they return 0 or -errno. Those that take JSON report through
 * its document, which owns the strings in their results. Unknown members are ignored, as in E2B.
 */
#pragma once

#include "api/serve/server.h"
#include "base/clock.h"
#include "oci/json.h"

/* E2B's own bound, and how long a paused sandbox is kept. */
#define MAX_TIMEOUT (24 * 3600 * SECOND)
#define DEFAULT_TIMEOUT (300 * SECOND)
#define MAX_PAGE_ITEMS 100
#define SANDBOX_ID_BYTES 64
#define ENVD_PORT 49983

/* decode_head.c: a request's headers and query. */

/* What a Host header names. */
struct target_host {
    bool is_own; /* an address, localhost, the server's domain, or a name under one of those two */
    char sandbox[SANDBOX_ID_BYTES]; /* of PORT-ID.DOMAIN, or empty */
    uint16_t port;
};

/* `domain` may end in a port. */
void decode_host(const char *header, const char *domain, struct target_host *out);

/* Reads the user's name from an Authorization header of the Basic scheme. */
int decode_basic_user(const char *header, char *out, size_t size, struct error *error);

/* Appends the bytes of either alphabet of base64, whose padding may be missing. */
bool decode_base64(const char *text, struct buffer *out);

/* Narrows `body` to the one message in a Connect stream. */
int decode_envelope(struct reader *body, struct error *error);

/* Reads an RFC 3339 time as nanoseconds since 1970. */
bool decode_time(const char *text, int64_t *out);

/* Appends the keys and values of a list's "metadata" filter in turn, each with its NUL. */
int decode_metadata_filter(const char *text, struct buffer *out, struct error *error);

/* A page of a list that is ordered by time and name. It starts after the item that the cursor names. */
struct page {
    size_t limit;
    bool ascending, has_cursor;
    int64_t time;
    char name[256];
};

/* Each of the three parameters may be NULL. */
int decode_page(const char *limit, const char *next_token, const char *order, struct page *out,
                struct error *error);

/* decode_files.c: downloads and uploads. */

/*
 * Narrows the bytes up to `*end`, the file's size, to a Range header's. False if that is NULL or is to be
 * ignored, as a list of several is.
 */
bool decode_range(const char *header, uint64_t *start, uint64_t *end);

/* A name that is too long gives one of PATH_MAX bytes, which no file has. */
void decode_form_file_name(const char *name, char out[PATH_MAX + 1]);

/* decode_control.c: the bodies of the control API. */

/* Lists of `char *`, as sandbox_narrow_rules() takes them. */
struct network_spec {
    struct buffer denied, excepted;
};

struct sandbox_spec {
    const char *template;
    int64_t timeout;
    bool auto_pause, pause_keeps_memory, auto_resume;
    bool is_public;        /* its ports need no token */
    const char *host_mask; /* the Host header that guests get, with ${PORT} for the port; or "" */
    struct json metadata;  /* an object of strings */
    struct json variables; /* the same */
    struct network_spec network;
};

/* A number of seconds, as nanoseconds and at most MAX_TIMEOUT. An absent one is DEFAULT_TIMEOUT. */
int64_t decode_timeout(struct json seconds);

/* Either way the caller frees `out`, or its `network`. Both give -ENOSYS for what E2B has and csbx lacks. */
int decode_sandbox(struct json body, struct sandbox_spec *out);
int decode_network_update(struct json body, struct network_spec *out);
void network_spec_free(struct network_spec *spec);

/* Fails the document unless each member is a string, with a name that a variable can have. */
void decode_check_variables(struct json object);

/* decode_process.c: the messages of envd's Process service. */

struct terminal_size {
    unsigned short rows, columns;
};

struct command_spec {
    struct json process; /* with "cmd", and perhaps "args", "envs" and "cwd" */
    const char *tag;     /* or "" */
    bool has_input, has_terminal;
    struct terminal_size size;
};

/* A process by its pid, or else by its tag. */
struct process_selector {
    pid_t pid;
    const char *tag;
};

int decode_command(struct json message, struct command_spec *out);

/* The caller checks the document after these. */
struct process_selector decode_selector(struct json message);
struct terminal_size decode_terminal_size(struct json message);
int decode_signal(struct json message);
/* Appends the bytes. Returns whether they are for a terminal. */
bool decode_input(struct json message, struct buffer *out);
