#include "broker/egress/inspection.h"

#define QUIC_PORT 443
#define QUIC_LONG_HEADER 0x80
#define QUIC_SMALLEST_INITIAL 1200
#define DTLS_HANDSHAKE 0x16fe

/* Detects the protocol. Returns the finding to act on while that is still unknown. */
static struct finding recognise(struct inspection *inspection, struct reader bytes)
{
    int tls = tls_recognise(bytes);
    if (tls) {
        inspection->protocol = tls > 0 ? INSPECTED_TLS : INSPECTED_UNKNOWN;
        return (struct finding){0};
    }
    enum http_likeness http = http_recognise(bytes);
    if (http == HTTP_LIKE || http == HTTP_UNLIKE)
        inspection->protocol = http == HTTP_LIKE ? INSPECTED_HTTP : INSPECTED_OTHER;
    return (struct finding){.harmless = http == HTTP_POSSIBLE};
}

struct finding inspection_next(struct inspection *inspection, struct reader bytes)
{
    struct finding finding = {.size = bytes.size};
    if (inspection->http.stage == HTTP_TUNNEL)
        *inspection = (struct inspection){0};
    if (inspection->protocol == INSPECTED_UNKNOWN)
        finding = recognise(inspection, bytes);

    if (inspection->protocol == INSPECTED_TLS)
        finding = tls_next(&inspection->tls, bytes);
    else if (inspection->protocol == INSPECTED_HTTP)
        finding = http_next(&inspection->http, bytes);
    else if (inspection->protocol == INSPECTED_OTHER)
        finding = (struct finding){.size = bytes.size};

    if (!finding.size && !finding.fault && bytes.size >= FINDING_MAX_BYTES)
        return FINDING_FAULT("a request that is too long to inspect");
    return finding;
}

void inspection_observe_server(struct inspection *inspection, struct reader bytes)
{
    if (inspection->protocol == INSPECTED_TLS)
        tls_observe_server(&inspection->tls, bytes);
}

const char *inspection_datagram_fault(uint16_t port, struct reader payload)
{
    size_t size = payload.size;
    uint16_t start = reader_be16(&payload);
    if (port == QUIC_PORT || (size >= QUIC_SMALLEST_INITIAL && start >> 8 & QUIC_LONG_HEADER))
        return "QUIC, whose server name is not inspected";
    return start == DTLS_HANDSHAKE ? "DTLS, whose server name is not inspected" : NULL;
}
