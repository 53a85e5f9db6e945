/*
 * Reading a directory that lives in the sentry. An open directory takes a snapshot of its names whenever it
 * is read from the start, so changes during a listing neither skip nor repeat an entry. Linux:
 * dcache_readdir() in fs/libfs.c.
 */
#pragma once

#include <dirent.h>

#include "sentry/vfs/file.h"

/* `type` is a DT_ value; IFTODT() gives it for a mode. Running out of memory is noticed by the caller. */
void listing_add(struct listing *listing, const char *name, uint64_t inode, unsigned char type);

extern const struct file_ops listing_file_ops;
