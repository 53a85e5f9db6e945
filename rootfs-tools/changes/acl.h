/*
 * What applying a layer does with its ACLs, unless the owners are kept. Their ids are the job's choice, and a
 * review of modes and contents does not show them. So a layer's list never gives a user or a group of the
 * host more than everybody has, never replaces a list of the host's, and never becomes a default list, which
 * would override the umask for the files that the user makes later.
 */
#pragma once

#include "rootfs-tools/layer_reader.h"

/*
 * Gives the open file what is harmless of the list in `xattr`. `*mode`, which the file is about to get, is
 * narrowed if it would grant more without the list. Returns whether the file now has the whole list, or
 * -errno.
 */
int acl_apply_harmless(int fd, const struct layer_xattr *xattr, mode_t *mode);
