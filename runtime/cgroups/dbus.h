/*
 * As much of D-Bus as it takes to call a method of systemd's and wait for the answer.
 *
 * This is written by hand because csbx is one static program that must also run where there is no systemd.
 * Debian 12 ships sd-bus only as a shared library, and its static libdbus depends on that. The peer is the
 * host's own systemd or its bus, never a guest.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct dbus {
    int socket;
    uint32_t serial;
};

/* Connects to the bus, or to the manager itself, at a Unix socket. Returns 0 or -errno. */
int dbus_open(struct dbus *bus, const char *path, bool is_manager, struct error *error);
void dbus_close(struct dbus *bus);

/* Arguments are built in an empty buffer. A variant is a signature and a value; a structure aligns to 8. */
void dbus_put_number(struct buffer *out, uint32_t number);
void dbus_put_string(struct buffer *out, const char *text);
void dbus_put_signature(struct buffer *out, const char *signature);

struct dbus_array {
    size_t length_at, items_at;
};
struct dbus_array dbus_open_array(struct buffer *out, size_t item_alignment);
void dbus_close_array(struct buffer *out, struct dbus_array array);

struct dbus_call {
    const char *destination, *object, *interface, *method;
    const char *signature; /* of `arguments`; NULL if there are none */
    const struct buffer *arguments;
};

/* Replaces the contents of `reply` with the answer's values. A refusal is -EREMOTEIO, with its text. */
int dbus_call(struct dbus *bus, const struct dbus_call *call, struct buffer *reply, struct error *error);

/* The string that `reply` holds in a variant, or NULL. */
const char *dbus_variant_string(const struct buffer *reply);
