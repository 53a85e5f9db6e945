#include "sentry/net/tcpip/checksum.h"

#include <endian.h>
#include <netinet/in.h>

static uint16_t fold(uint64_t sum)
{
    while (sum >> 16)
        sum = (sum & 0xffff) + (sum >> 16);
    return (uint16_t)sum;
}

uint16_t checksum_add(uint16_t sum, const void *data, size_t size)
{
    const uint8_t *bytes = data;
    uint64_t total = sum, word;
    for (; size >= sizeof(word); bytes += sizeof(word), size -= sizeof(word)) {
        memcpy(&word, bytes, sizeof(word));
        total += (word >> 32) + (uint32_t)word;
    }
    word = 0;
    if (size)
        memcpy(&word, bytes, size);
    return fold(total + (word >> 32) + (uint32_t)word);
}

uint16_t checksum_add_spans(uint16_t sum, const struct iovec *spans, size_t count)
{
    uint64_t total = sum;
    size_t offset = 0;
    for (size_t i = 0; i < count; offset += spans[i++].iov_len) {
        uint16_t part = checksum_add(0, spans[i].iov_base, spans[i].iov_len);
        total += offset % 2 ? __builtin_bswap16(part) : part;
    }
    return fold(total);
}

uint16_t checksum_start(const struct ip_address *source, const struct ip_address *destination,
                        uint8_t protocol, size_t size)
{
    if (protocol == IPPROTO_ICMP)
        return 0;
    /*
     * The prefix of an IPv4-mapped address is all ones, which adds nothing, so one sum serves both IP
     * versions.
     */
    uint16_t sum = fold((uint64_t)htobe32((uint32_t)size) + htobe16(protocol));
    return checksum_add(checksum_add(sum, source, sizeof(*source)), destination, sizeof(*destination));
}
