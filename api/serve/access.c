#include "api/serve/access.h"

#include <errno.h>
#include <nettle/base64.h>
#include <nettle/memops.h>
#include <nettle/sha2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "api/serve/registry.h"
#include "base/text.h"
#include "runtime/sandbox/files.h"

bool access_is_same_secret(const char *given, const char *secret)
{
    return given && strlen(given) == strlen(secret) && memeql_sec(given, secret, strlen(secret));
}

void access_make_secret(char *out, size_t size)
{
    /* Up to 256 bytes always come whole. */
    if (TEMP_FAILURE_RETRY(getrandom(out, size, 0)) != (ssize_t)size)
        abort();
    for (size_t i = 0; i < size; i++)
        out[i] = "0123456789abcdef"[out[i] & 15];
    out[size - 1] = '\0';
}

int access_check_origin(struct request *request, const struct target_host *host)
{
    if (!host->is_own)
        return error_set(&request->error, EACCES,
                         "this server does not answer to the name \"%s\"; the operator can give --domain",
                         TEXT_SHOW(request_header(request, MHD_HTTP_HEADER_HOST) ?: ""));
    const char *origin = request_header(request, MHD_HTTP_HEADER_ORIGIN);
    if (!origin)
        return 0;
    /* The server has no pages. A guest's page may call the ports of its own sandbox. */
    struct target_host page = {0};
    const char *authority = strstr(origin, "://");
    if (authority)
        decode_host(authority + strlen("://"), server.domain, &page);
    if (request->route && request->route->kind == ROUTE_PORT && page.sandbox[0] &&
        !strcmp(page.sandbox, host->sandbox))
        return 0;
    return error_set(&request->error, EACCES, "requests from the web page %s are refused", TEXT_SHOW(origin));
}

int access_check_key(struct request *request)
{
    static const char scheme[] = "Bearer "; /* as Prometheus sends it */
    const char *key = request_header(request, "X-API-Key");
    const char *login = request_header(request, MHD_HTTP_HEADER_AUTHORIZATION);
    if (!key && login && !strncasecmp(login, scheme, strlen(scheme)))
        key = login + strlen(scheme);
    if (access_is_same_secret(key, server.key))
        return 0;
    return error_set(&request->error, EKEYREJECTED,
                     "the API key is %s; set E2B_API_KEY as csbx serve printed it",
                     key ? "wrong" : "missing");
}

/* A signature is the hash of PATH:OPERATION:USER:TOKEN[:EXPIRY]. */
struct signed_address {
    struct sha256_ctx start; /* of all before the token */
    const char *signature, *expiry;
};

static void hash_text(struct sha256_ctx *hash, const char *text, const char *separator)
{
    sha256_update(hash, strlen(text), (const uint8_t *)text);
    sha256_update(hash, strlen(separator), (const uint8_t *)separator);
}

static bool has_signed(const struct instance *instance, const void *context)
{
    const struct signed_address *address = context;
    struct sha256_ctx hash = address->start;
    uint8_t digest[SHA256_DIGEST_SIZE];
    char expected[sizeof("v1_") + BASE64_ENCODE_RAW_LENGTH(sizeof(digest))] = "v1_";
    hash_text(&hash, instance->token, address->expiry ? ":" : "");
    hash_text(&hash, address->expiry ?: "", "");
    sha256_digest(&hash, sizeof(digest), digest);
    base64_encode_raw(expected + strlen(expected), sizeof(digest), digest);
    expected[strcspn(expected, "=")] = '\0';
    return access_is_same_secret(address->signature, expected);
}

static int find_by_signature(struct request *request, const char *id, const char *signature)
{
    /* The Python SDK does not escape the signature, whose '+' so arrives as a space. */
    char plain[64];
    snprintf(plain, sizeof(plain), "%s", signature);
    for (char *space = plain; (space = strchr(space, ' '));)
        *space = '+';
    struct signed_address address = {.signature = plain,
                                     .expiry = request_query(request, "signature_expiration")};
    sha256_init(&address.start);
    hash_text(&address.start, request_query(request, "path") ?: "", ":");
    hash_text(&address.start, strcmp(request->method, MHD_HTTP_METHOD_POST) ? "read" : "write", ":");
    hash_text(&address.start, request_query(request, "username") ?: "", ":");

    request->instance = registry_search(has_signed, &address);
    if (!request->instance || (*id && !access_is_same_secret(id, request->instance->id)))
        return error_set(&request->error, EKEYREJECTED, "invalid signature, or its sandbox has ended");
    if (address.expiry && strtoll(address.expiry, NULL, 10) < time(NULL))
        return error_set(&request->error, EKEYREJECTED, "signature is already expired");
    return 0;
}

static int check_traffic_token(struct request *request)
{
    const struct instance *instance = request->instance;
    if (instance->spec.is_public ||
        access_is_same_secret(request_header(request, "E2B-Traffic-Access-Token"), instance->traffic_token))
        return 0;
    return error_set(&request->error, EACCES, "this sandbox's ports need its E2B-Traffic-Access-Token");
}

int access_find_sandbox(struct request *request, const char *id)
{
    const char *token = request_header(request, "X-Access-Token");
    const char *signature = request_query(request, "signature");
    if (request->route->kind == ROUTE_ENVD && !strcmp(request->path, "/files") && signature && !token)
        return find_by_signature(request, id, signature);
    if (!*id)
        return error_set(&request->error, EKEYREJECTED, "the request names no sandbox in E2B-Sandbox-Id");
    request->instance = registry_find(id);
    if (!request->instance)
        return error_set(&request->error, ESRCH, "The sandbox was not found");
    if (request->route->kind == ROUTE_PORT)
        return check_traffic_token(request);
    if (access_is_same_secret(token, request->instance->token))
        return 0;
    return error_set(&request->error, EKEYREJECTED, "X-Access-Token is %s",
                     token ? "not this sandbox's token" : "missing");
}

int access_choose_user(struct request *request)
{
    /* A signature covers the query alone. */
    const char *login = request_header(request, MHD_HTTP_HEADER_AUTHORIZATION);
    const char *name = request->route->kind == ROUTE_ENVD ? request_query(request, "username") : NULL;
    if (request->route->kind != ROUTE_ENVD && login) {
        if (decode_basic_user(login, request->user_name, sizeof(request->user_name), &request->error))
            return -request->error.code;
        name = request->user_name;
    }
    if (!name || !*name)
        return 0;
    if (strchr(name, ':'))
        return error_set(&request->error, EKEYREJECTED, "invalid username: '%s'", TEXT_SHOW(name));
    request->user = name;
    uid_t own = request->sandbox.container.config->process.uid;
    if (!server.has_user || own == 0)
        return 0;

    AUTO_FILES struct files_session *session = NULL;
    int err = files_begin(&request->sandbox, NULL, &session, &request->error);
    /* The name only selects the operator's user: a guest that edits /etc/passwd cannot make it mean another.
     */
    request->user = NULL;
    if (err || !strcmp(name, files_user_name(session, own)))
        return err;
    return error_set(&request->error, EACCES, "the operator has set --user, so nothing can run as %s",
                     TEXT_SHOW(name));
}
