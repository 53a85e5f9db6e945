/*
 * Reads a tar archive, which may be compressed, as records. csbx-archive parses it, since libarchive is
 * linked into nothing else. The top is a directory that stands for the archive itself, and a directory may be
 * entered more than once.
 */
#pragma once

#include "runtime/sandbox/files/tree.h"

int tar_tree_read(int fd, struct tree_sink *sink, struct error *error);
