#include "codec/byte_table.h"

#include "base/memory.h"

#include <errno.h>

int short_character_ask(iconv_t forward, char *bytes, size_t size, struct short_character *character)
{
    char made[32];
    struct room room = {made, sizeof made};
    int fault = iconv(forward, &bytes, &size, &room.data, &room.size) == SIZE_MAX ? errno : 0;
    size_t at_once = sizeof made - room.size;
    iconv(forward, NULL, NULL, &room.data, &room.size);
    size_t in_all = sizeof made - room.size;
    if (!fault && at_once == in_all && in_all <= sizeof character->bytes)
        memcpy(character->bytes, made, character->size = (uint8_t)in_all);
    return fault == EILSEQ && in_all ? 0 : fault;
}

bool byte_table_fill(struct byte_table *table, iconv_t forward)
{
    *table = (struct byte_table){0};
    for (size_t value = 0; value < COUNT_OF(table->each); value++) {
        struct short_character *character = &table->each[value];
        if (short_character_ask(forward, &(char){(char)value}, 1, character) != EILSEQ && !character->size)
            return false;
        table->planes[0][value] = UINT8_MAX; /* which UTF-8 never has */
        for (size_t i = 0; i < character->size; i++)
            table->planes[i][value] = (uint8_t)character->bytes[i];
    }
    return true;
}

int byte_table_convert_baseline(const struct byte_table *table, struct span *in, struct room *out)
{
    const unsigned char *at = (const unsigned char *)in->data, *end = at + in->size;
    char *to = out->data, *full = to + out->size;
    for (size_t sure; (sure = MIN((size_t)(end - at), (size_t)(full - to) / sizeof *table->each));) {
        for (; sure && table->each[*at].size; sure--) {
            size_t value = *at++;
            memcpy(to, &table->each[value], sizeof *table->each);
            to += table->each[value].size;
        }
        if (sure)
            break;
    }
    for (; at < end && table->each[*at].size && table->each[*at].size <= full - to; at++)
        to = mempcpy(to, table->each[*at].bytes, table->each[*at].size);
    *in = (struct span){(const char *)at, (size_t)(end - at)};
    room_advance(out, (size_t)(to - out->data));
    return at == end ? 0 : table->each[*at].size ? E2BIG : EILSEQ;
}

#if defined __x86_64__
#include "base/avx512.h"

enum { STEP = 64 };

struct plane {
    __m512i quarters[4];
};

ALWAYS_INLINE AVX512 struct plane load_plane(const uint8_t *bytes)
{
    return (struct plane){{_mm512_loadu_si512(bytes), _mm512_loadu_si512(bytes + STEP),
                           _mm512_loadu_si512(bytes + 2 * STEP), _mm512_loadu_si512(bytes + 3 * STEP)}};
}

ALWAYS_INLINE AVX512 __m512i look_up(struct plane plane, __m512i bytes, __mmask64 is_high)
{
    return _mm512_mask_mov_epi8(_mm512_permutex2var_epi8(plane.quarters[0], bytes, plane.quarters[1]),
                                is_high,
                                _mm512_permutex2var_epi8(plane.quarters[2], bytes, plane.quarters[3]));
}

/* Each character has `width` bytes of the register, and loses those after its first that are 0. */
ALWAYS_INLINE AVX512 char *squeeze(char *to, __m512i characters, unsigned width)
{
    uint64_t kept = _mm512_test_epi8_mask(characters, characters) | UINT64_MAX / ((1U << width) - 1);
    return store_kept(to, characters, kept);
}

/* Takes turns between two registers, `width` bytes at a time, from their low halves or their high ones. */
ALWAYS_INLINE AVX512 __m512i interleave(__m512i a, __m512i b, uint8_t width, uint8_t half)
{
    byte_lanes turn = BYTE_PLACES / width;
    byte_lanes order = turn / 2 * width + BYTE_PLACES % width + turn % 2 * STEP + (uint8_t)(half * STEP / 2);
    return _mm512_permutex2var_epi8(a, (__m512i)order, b);
}

/* Stops short of the ends, and of a byte that is no character. */
static AVX512 void convert_avx512(const struct byte_table *table, struct span *in, struct room *out)
{
    const char *at = in->data, *end = at + in->size;
    char *to = out->data, *full = to + out->size;
    const struct plane firsts = load_plane(table->planes[0]), seconds = load_plane(table->planes[1]),
                       thirds = load_plane(table->planes[2]);
    for (; end - at >= STEP && full - to >= (BYTE_TABLE_GROWTH + 1) * STEP; at += STEP) {
        __m512i bytes = _mm512_loadu_si512(at);
        __mmask64 is_high = _mm512_movepi8_mask(bytes);
        __m512i first = look_up(firsts, bytes, is_high);
        __m512i second = look_up(seconds, bytes, is_high);
        __m512i third = look_up(thirds, bytes, is_high);
        if (_mm512_cmpeq_epi8_mask(first, _mm512_set1_epi8(-1)))
            break;
        bool has_three = _mm512_test_epi8_mask(third, third);
#pragma GCC unroll 2
        for (uint8_t half = 0; half < 2; half++) {
            __m512i pairs = interleave(first, second, 1, half),
                    rest = interleave(third, (__m512i){0}, 1, half);
            to = has_three ? squeeze(squeeze(to, interleave(pairs, rest, 2, 0), 4),
                                     interleave(pairs, rest, 2, 1), 4)
                           : squeeze(to, pairs, 2);
        }
    }
    *in = (struct span){at, (size_t)(end - at)};
    room_advance(out, (size_t)(to - out->data));
}
#endif

int byte_table_convert(const struct byte_table *table, struct span *in, struct room *out)
{
#if defined __x86_64__
    if (has_avx512())
        convert_avx512(table, in, out);
#endif
    return byte_table_convert_baseline(table, in, out);
}
