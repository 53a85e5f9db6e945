#include "base/utf8.h"

size_t utf8_decode(const uint8_t *bytes, size_t size, uint32_t *code)
{
    static const uint32_t minimum[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    *code = bytes[0];
    if (*code < 0x80)
        return 1;
    size_t length = *code >= 0xf0 ? 4 : *code >= 0xe0 ? 3 : 2;
    if (*code < 0xc0 || *code >= 0xf8 || length > size)
        return 0;
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3fU);
    }
    bool is_surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code >= minimum[length] && *code <= 0x10ffff && !is_surrogate ? length : 0;
}
