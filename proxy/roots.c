#include "proxy/roots.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "policy/egress.h"

struct root {
    unsigned char *der; /* NULL once it is in the store */
    long size;
};

static struct buffer roots = {.limit = GIB};
static SSL_CTX *context;

/* Which of them is the issuer, if any, is for OpenSSL's verification to say. */
static void store_roots_that_mention(const X509_NAME *issuer)
{
    const unsigned char *name;
    size_t size;
    if (!X509_NAME_get0_der(issuer, &name, &size))
        return;
    buffer_for_each (root, &roots, struct root) {
        if (!root->der || !memmem(root->der, (size_t)root->size, name, size))
            continue;
        X509 *certificate = d2i_X509_AUX(NULL, &(const unsigned char *){root->der}, root->size);
        if (certificate)
            X509_STORE_add_cert(SSL_CTX_get_cert_store(context), certificate);
        X509_free(certificate);
        OPENSSL_free(root->der);
        root->der = NULL;
    }
}

static int verify(X509_STORE_CTX *verification, void *argument)
{
    const STACK_OF(X509) *chain = X509_STORE_CTX_get0_untrusted(verification);
    for (int i = 0; i < sk_X509_num(chain); i++)
        store_roots_that_mention(X509_get_issuer_name(sk_X509_value(chain, i)));
    ERR_clear_error();
    return X509_verify_cert(verification) > 0;
}

static bool take_roots(BIO *text)
{
    while (!BIO_eof(text)) {
        char *kind = NULL, *header = NULL;
        struct root root = {0};
        bool is_root = PEM_read_bio(text, &kind, &header, &root.der, &root.size) &&
                       (!strcmp(kind, PEM_STRING_X509) || !strcmp(kind, PEM_STRING_X509_TRUSTED));
        if (is_root)
            buffer_append(&roots, &root, sizeof(root));
        else
            OPENSSL_clear_free(root.der, (size_t)root.size);
        OPENSSL_free(kind);
        OPENSSL_free(header);
    }
    ERR_clear_error();
    return !roots.failed;
}

bool roots_load(const struct buffer *text)
{
    static const unsigned char protocols[] = "\x08http/1.1";
    BIO *source = BIO_new_mem_buf(buffer_text(text), (int)text->size);
    bool taken = source && take_roots(source);
    BIO_free(source);
    context = taken ? SSL_CTX_new(TLS_client_method()) : NULL;
    if (!context)
        return false;
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_cert_verify_callback(context, verify, NULL);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_security_level(context, 2);
    X509_VERIFY_PARAM *parameters = SSL_CTX_get0_param(context);
    X509_VERIFY_PARAM_set_hostflags(parameters, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    /* As for curl, a certificate in the store need not be self-signed. */
    return X509_VERIFY_PARAM_set_flags(parameters, X509_V_FLAG_PARTIAL_CHAIN) &&
           SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) &&
           !SSL_CTX_set_alpn_protos(context, protocols, sizeof(protocols) - 1);
}

SSL *roots_connect(const char *host)
{
    SSL *tls = context ? SSL_new(context) : NULL;
    if (!tls)
        return NULL;
    X509_VERIFY_PARAM *parameters = SSL_get0_param(tls);
    bool named =
        egress_address_parse(host, &(struct ip_address){0})
            ? X509_VERIFY_PARAM_set1_ip_asc(parameters, host)
            : X509_VERIFY_PARAM_set1_host(parameters, host, 0) && SSL_set_tlsext_host_name(tls, host);
    if (!named) {
        SSL_free(tls);
        return NULL;
    }
    SSL_set_connect_state(tls);
    return tls;
}
