/*
 * Brings a sandbox's ACL to a file of the host's, for `csbx changes --apply` and `csbx cp`. Its ids are a
 * guest's choice, and a review of modes and contents does not show them. So it never gives a user or a group
 * of the host more than everybody has, never replaces a list that the file has, and never becomes a default
 * list, which would override the umask for the files that the user makes later.
 */
#pragma once

#include <sys/types.h>

/*
 * Gives the open file what is harmless of the list with this attribute name. `*mode`, which the file is about
 * to get, is narrowed if it would grant more without the list. Returns whether the file now has the whole
 * list, or -errno.
 */
int untrusted_acl_apply(int fd, const char *name, const void *value, size_t size, mode_t *mode);
