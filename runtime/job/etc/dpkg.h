/* What dpkg's database says that the host's packages have put into /etc. On other hosts that is nothing. */
#pragma once

#include "runtime/job/etc/stamps.h"

#define DPKG_DIRECTORY "/var/lib/dpkg"
#define DPKG_DIGEST_LENGTH 32

struct dpkg_file {
    char *path;
    char digest[DPKG_DIGEST_LENGTH]; /* MD5, in hexadecimal */
    bool shipped;                    /* a package holds a file with that digest */
};

struct dpkg_contents {
    struct buffer files; /* of struct dpkg_file */
    struct buffer
        names; /* of char *, sorted and distinct: the packages' paths in /etc, also of directories */
};

/* The caller frees `*out`, also after a failure. Returns 0 or -errno. */
int dpkg_read(struct stamps *stamps, struct dpkg_contents *out);
void dpkg_contents_free(struct dpkg_contents *contents);

/* Whether these are the bytes that a package shipped for `file`. */
bool dpkg_is_as_shipped(const struct dpkg_file *file, const struct buffer *bytes);
