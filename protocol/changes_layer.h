/*
 * The file of a job's changes: an OCI layer, whose paths are the guest's.
 *
 * Version 2 is, in this order and with each part padded with zeroes to a tar block:
 *
 *   comment    a pax global header whose comment is CHANGES_VERSION; left out if there are no entries
 *   archive    pax entries and the two zero blocks that end them, where other programs stop reading
 *   manifest   the sentry's records: what each path was when the job saw it. As hostile as the archive.
 *   context    the broker's records: where the job's directories and results are on the host
 *   footer     one block: the sizes of those two parts, and a checksum of everything before it
 *
 * A directory comes before what is in it. A whiteout or an opaque marker can stand for more than the job saw,
 * so applying goes by the manifest: a path without a CHANGES_WAS or CHANGES_RACED record did not exist for
 * the job, and is never removed.
 *
 * Version 1 is a comment and an archive in GNU tar's format. After its first line, the comment has a line for
 * each copy-on-write directory: its path on the host, a tab, and its path in the sandbox.
 */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

#define CHANGES_FORMAT "csbx changes "
#define CHANGES_VERSION_1 CHANGES_FORMAT "1"
#define CHANGES_VERSION CHANGES_FORMAT "2"

/* An entry with this before its name says that the name is gone. */
#define CHANGES_WHITEOUT ".wh."
/* An entry of this name says that all that was in its directory before is gone. */
#define CHANGES_OPAQUE ".wh..wh..opq"

/* Of a path, before its names are escaped. A file that lies deeper gets a CHANGES_LOST record. */
#define CHANGES_MAX_PATH_BYTES (32 * KIB)

/*
 * In the archive of version 2, a file's own name that could pass for a whiteout has one more "%": ".wh.x" is
 * written ".wh%.x", and that name ".wh%%.x". This holds for each component of a path and of a hard link's
 * target, and for the name after CHANGES_WHITEOUT. Records have the names as they are.
 */
void changes_escape_path(struct buffer *out, const char *path);
void changes_unescape_path(char *path);

/*
 * A record is three strings, each ending in NUL: a key, a value and a path. In the manifest, paths are the
 * guest's without the first slash, so the root's is empty. Their order means nothing.
 */
struct changes_record {
    const char *key, *value, *path;
};

/*
 * What was at the path when the job first saw it, as a `struct changes_origin`. There is one for each entry
 * that takes the place of something, the directories above changed files included, and one for each file and
 * directory that the job removed, however deep below a whiteout or an opaque marker.
 */
#define CHANGES_WAS "was"
/* Instead of CHANGES_WAS: the host made, changed or removed the path while the job ran. */
#define CHANGES_RACED "raced"
/* The entry is a file or directory that the job moved here. The value is its old path. */
#define CHANGES_MOVED "moved"
/*
 * Like CHANGES_MOVED, for a file whose bytes the job did not change and for which the disk had no room. Its
 * entry is a hard link to the old path, which means the file that the host has there before any change.
 */
#define CHANGES_BORROWED "borrowed"
/* The entry's time, as "SECONDS NANOSECONDS", if it is before 1970: readers of pax disagree on those. */
#define CHANGES_TIME "time"
/* Something of this path could not be put in the layer. The value says what and why. */
#define CHANGES_LOST "lost"
/*
 * While the sandbox ran, the path was applied to the host: the value is "SECONDS NANOSECONDS NAMES " and a
 * `struct changes_origin`, or empty for a removal. For the --cow directory itself, that takes the place of
 * CHANGES_WAS and CHANGES_RACED.
 */
#define CHANGES_APPLIED "applied"
/* The job has since removed such a file, for which there need be no whiteout. */
#define CHANGES_GONE "gone"

/* In the context: the host's absolute path, which is the value, was shown copy-on-write at the path. */
#define CHANGES_SOURCE "source"
/* In the context: the value is the host's absolute path of the log, the report or the layer. */
#define CHANGES_RESULT "result"

void changes_append_record(struct buffer *out, struct changes_record record);
/* False at the end of `records`, and then `records->failed` says whether the last one was cut short. */
bool changes_next_record(struct reader *records, struct changes_record *out);

struct changes_origin {
    mode_t mode; /* with the type */
    uid_t uid;   /* these two as the job saw them, which need not be as the host does */
    gid_t gid;
    uint64_t size;     /* of a regular file, or of a symlink's target; otherwise zero */
    uint64_t contents; /* base/content_hash.h, of the same */
    uint64_t xattrs;   /* the sum of changes_xattr_term() over its extended attributes */
};

struct changes_origin_text {
    char text[128];
};
struct changes_origin_text changes_format_origin(const struct changes_origin *origin);
bool changes_parse_origin(const char *text, struct changes_origin *out);
/* Zero for an attribute outside "user.", since those look different from one namespace to the next. */
uint64_t changes_xattr_term(const char *name, const void *value, size_t size);

struct changes_footer {
    uint64_t manifest_bytes, context_bytes; /* without their padding */
    uint64_t checksum;                      /* base/content_hash.h */
};

void changes_append_footer(struct buffer *out, const struct changes_footer *footer);
/* `block` is the file's last 512 bytes. False if they are no footer. */
bool changes_parse_footer(const char *block, struct changes_footer *out);

struct changes_channel {
    int pipe;
    uint64_t room; /* about how many bytes the layer's disk has for it when the job starts */
};

/* The sentry sends the archive, the manifest and then this, so that a stream that broke off cannot pass. */
struct changes_stream_end {
    uint64_t manifest_bytes;
    uint64_t lost; /* how many CHANGES_LOST records it has */
    uint64_t magic;
};
#define CHANGES_STREAM_MAGIC UINT64_C(0x6574656c706d6f63)
