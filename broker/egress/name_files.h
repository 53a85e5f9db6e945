/*
 * Parses the container's /etc/resolv.conf and /etc/hosts. A guest may have written them, so they are hostile.
 */
#pragma once

#include "broker/egress/dns.h"

#define NAME_MAX_SERVERS 3
#define NAME_MAX_DOMAINS 8

struct name_server {
    struct ip_address address;
    uint32_t scope;
};

struct name_settings {
    struct name_server servers[NAME_MAX_SERVERS];
    size_t server_count;
    char domains[NAME_MAX_DOMAINS][EGRESS_NAME_BYTES]; /* to search */
    size_t domain_count;
};

/* Each takes a file's text apart in place, and skips what it does not understand. */
void name_files_parse_settings(char *text, struct name_settings *out);
void name_files_parse_hosts(char *text, void (*visit)(const char *name, const struct ip_address *address));

/*
 * Appends a file under the broker's root, if it is a regular one. `fd_directory` is a handle of the broker's
 * own directory of descriptors. Returns whether there is a text.
 */
bool name_files_read(const char *path, int fd_directory, struct buffer *out);
/* Reads /etc/resolv.conf in that way. */
void name_files_read_settings(int fd_directory, struct name_settings *out);
