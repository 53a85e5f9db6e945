#include "proxy/authority.h"

#include <arpa/inet.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include "base/net/endpoint.h"
#include "proxy/rules.h"

#define VALID_DAYS 3650
#define DAY_SECONDS (24L * 60 * 60)
#define CACHED_CERTIFICATES 64

static struct {
    EVP_PKEY *key, *host_key;
    X509 *certificate;
    SSL_CTX *context;
    struct cached_certificate {
        char host[EGRESS_NAME_BYTES];
        X509 *certificate;
    } cache[CACHED_CERTIFICATES];
    size_t next_cached;
} authority;

struct extension {
    int nid;
    const char *value; /* in the syntax of x509v3_config(5) */
};

static bool add_extensions(X509 *certificate, X509 *issuer, const struct extension *extensions)
{
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    bool added = true;
    for (; added && extensions->nid; extensions++) {
        X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, extensions->nid, extensions->value);
        added = extension && X509_add_ext(certificate, extension, -1);
        X509_EXTENSION_free(extension);
    }
    return added;
}

/* Python's strict checks demand both key identifiers, and an authority's key usage. */
static X509 *make_certificate(const char *role, EVP_PKEY *key, const struct extension *extensions)
{
    static const struct extension identifiers[] = {
        {NID_subject_key_identifier, "hash"}, {NID_authority_key_identifier, "keyid:always"}, {0}};
    X509 *certificate = X509_new(), *issuer = authority.certificate ?: certificate;
    X509_NAME *subject = X509_NAME_new();
    uint64_t serial = 0;
    char name[64];
    bool made = certificate && subject && RAND_bytes((unsigned char *)&serial, sizeof(serial)) == 1;
    snprintf(name, sizeof(name), "csbx %s %016jx", role, (uintmax_t)serial);
    made = made && X509_set_version(certificate, X509_VERSION_3) &&
           ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) &&
           X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY_SECONDS) &&
           X509_gmtime_adj(X509_getm_notAfter(certificate), VALID_DAYS * DAY_SECONDS) &&
           X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_ASC, (unsigned char *)name, -1, -1, 0) &&
           X509_set_subject_name(certificate, subject) &&
           X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) &&
           X509_set_pubkey(certificate, key) && add_extensions(certificate, issuer, identifiers) &&
           add_extensions(certificate, issuer, extensions) &&
           X509_sign(certificate, authority.key, EVP_sha256());
    X509_NAME_free(subject);
    if (!made)
        X509_free(certificate);
    return made ? certificate : NULL;
}

static void permit(struct buffer *constraints, const struct egress_rule *rule)
{
    char address[INET6_ADDRSTRLEN], entry[EGRESS_NAME_BYTES + 128];
    const char *ones_v6 = "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff", *ones_v4 = "255.255.255.255";
    inet_ntop(ip_address_family(&rule->address), ip_address_span(&rule->address).iov_base, address,
              sizeof(address));
    if (rule->kind == EGRESS_ADDRESSES)
        snprintf(entry, sizeof(entry), ",permitted;IP:%s/%s", address,
                 ip_address_is_v4(&rule->address) ? ones_v4 : ones_v6);
    else if (rule->kind == EGRESS_LOCALHOST)
        snprintf(entry, sizeof(entry),
                 ",permitted;DNS:localhost,permitted;IP:127.0.0.1/%s,permitted;IP:::1/%s", ones_v4, ones_v6);
    else
        snprintf(entry, sizeof(entry), ",permitted;DNS:%s", rule->name);
    const char *known = buffer_text(constraints);
    while ((known = strstr(known, entry)) && known[strlen(entry)] && known[strlen(entry)] != ',')
        known++;
    if (!known)
        buffer_printf(constraints, "%s", entry);
}

/* A kind of name that no constraint mentions would be unconstrained. */
static void list_constraints(struct buffer *constraints)
{
    buffer_printf(constraints, "critical");
    buffer_for_each (rule, &proxy_rules.secrets, struct secret_rule)
        permit(constraints, &rule->host);
    for (size_t i = 0; i < proxy_rules.http.layer_count; i++)
        for (size_t j = 0; j < proxy_rules.http.layers[i].count; j++)
            permit(constraints, &proxy_rules.http.layers[i].rules[j]);
    if (!strstr(buffer_text(constraints), ";DNS:"))
        buffer_printf(constraints, ",permitted;DNS:invalid");
    if (!strstr(buffer_text(constraints), ";IP:"))
        buffer_printf(constraints, ",excluded;IP:0.0.0.0/0.0.0.0,excluded;IP:::/::");
}

/* A client that offers only HTTP/2 gets the alert no_application_protocol. */
static int choose_protocol(SSL *tls, const unsigned char **chosen, unsigned char *size,
                           const unsigned char *offered, unsigned offered_size, void *argument)
{
    for (struct reader rest = READER_INIT(offered, offered_size); rest.size && !rest.failed;) {
        *size = reader_u8(&rest);
        *chosen = reader_take(&rest, *size);
        if (*chosen && *size == strlen("http/1.1") && !memcmp(*chosen, "http/1.", strlen("http/1.")))
            return SSL_TLSEXT_ERR_OK;
    }
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

static bool make_context(void)
{
    SSL_CTX *context = authority.context = SSL_CTX_new(TLS_server_method());
    if (!context)
        return false;
    SSL_CTX_set_options(context,
                        SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    /* These bytes never leave the machine, so the fastest cipher comes first. */
    return SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) && SSL_CTX_set_num_tickets(context, 0) &&
           SSL_CTX_set_ciphersuites(
               context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
}

bool authority_create(struct buffer *certificate)
{
    AUTO_BUFFER struct buffer constraints = BUFFER_INIT(MIB);
    list_constraints(&constraints);
    const struct extension extensions[] = {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                                           {NID_key_usage, "critical,keyCertSign"},
                                           {NID_name_constraints, buffer_text(&constraints)},
                                           {0}};
    authority.key = EVP_EC_gen("P-256");
    authority.host_key = EVP_EC_gen("P-256");
    if (constraints.failed || !authority.key || !authority.host_key || !make_context())
        return false;
    authority.certificate = make_certificate("sandbox authority", authority.key, extensions);
    BIO *text = authority.certificate ? BIO_new(BIO_s_mem()) : NULL;
    char *bytes = NULL;
    long size = text && PEM_write_bio_X509(text, authority.certificate) ? BIO_get_mem_data(text, &bytes) : 0;
    if (size > 0)
        buffer_append(certificate, bytes, (size_t)size);
    BIO_free(text);
    return size > 0 && !certificate->failed;
}

static X509 *certificate_for(const char *host)
{
    for (size_t i = 0; i < CACHED_CERTIFICATES; i++)
        if (!strcmp(authority.cache[i].host, host))
            return authority.cache[i].certificate;
    char name[EGRESS_NAME_BYTES + sizeof("DNS:")];
    snprintf(name, sizeof(name), "%s:%s", egress_address_parse(host, &(struct ip_address){0}) ? "IP" : "DNS",
             host);
    const struct extension extensions[] = {{NID_basic_constraints, "critical,CA:FALSE"},
                                           {NID_key_usage, "critical,digitalSignature"},
                                           {NID_ext_key_usage, "serverAuth"},
                                           {NID_subject_alt_name, name},
                                           {0}};
    X509 *certificate = make_certificate("proxy", authority.host_key, extensions);
    if (!certificate)
        return NULL;
    struct cached_certificate *entry = &authority.cache[authority.next_cached++ % CACHED_CERTIFICATES];
    X509_free(entry->certificate);
    snprintf(entry->host, sizeof(entry->host), "%s", host);
    return entry->certificate = certificate;
}

SSL *authority_serve(const char *host)
{
    X509 *certificate = certificate_for(host);
    SSL *tls = certificate ? SSL_new(authority.context) : NULL;
    if (!tls || !SSL_use_certificate(tls, certificate) || !SSL_use_PrivateKey(tls, authority.host_key)) {
        SSL_free(tls);
        return NULL;
    }
    SSL_set_accept_state(tls);
    return tls;
}
