/* The numbers of TLS that both the inspection (tls.h) and the ECH probe (ech_hello.h) need. */
#pragma once

#include "base/buffer.h"

#define TLS_RECORD_HEADER_BYTES 5
#define TLS_RANDOM_BYTES 32
#define TLS_MAJOR_VERSION 3

enum tls_record {
    TLS_CHANGE_CIPHER_SPEC = 20,
    TLS_ALERT = 21,
    TLS_HANDSHAKE = 22,
    TLS_APPLICATION_DATA = 23,
};

enum tls_message {
    TLS_CLIENT_HELLO = 1,
    TLS_SERVER_HELLO = 2,
    TLS_ENCRYPTED_EXTENSIONS = 8,
};

enum tls_extension {
    TLS_SERVER_NAME = 0,
    TLS_SUPPORTED_GROUPS = 10,
    TLS_SIGNATURE_ALGORITHMS = 13,
    TLS_SUPPORTED_VERSIONS = 43,
    TLS_KEY_SHARE = 51,
    TLS_ENCRYPTED_HELLO = 0xfe0d,
    TLS_ENCRYPTED_NAME = 0xffce, /* ECH's forerunner */
};

/* Consumes a vector with a length of two bytes. */
static inline struct reader tls_take_vector(struct reader *from)
{
    return reader_split(from, reader_be16(from));
}
