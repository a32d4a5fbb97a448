#include "render/guard_wide.h"

#if defined __x86_64__
#include "base/avx512.h"
#include "base/memory.h"

enum { STEP = 8, END_MARKER_SIZE = 2, LONGEST_QUOTED = 62 };

static AVX512 size_t list_suspects(const struct style *style, struct marked_heap heap,
                                   const union value *values, size_t at, size_t end, struct cells *cells,
                                   struct suspects *suspects)
{
    const __m512i null_size = _mm512_set1_epi64((long long)style->null_size), ones = _mm512_set1_epi64(-1);
    struct span *spans = cells->spans;
    uint32_t *place = suspects->places + suspects->count;
    __m512i longest = _mm512_set1_epi64((long long)cells->longest);
    __m256i places = _mm256_add_epi32(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), _mm256_set1_epi32((int)at));
    for (; at + STEP <= end; at += STEP, places = _mm256_add_epi32(places, _mm256_set1_epi32(STEP))) {
        __m512i slices = _mm512_loadu_si512(values + at), sizes = _mm512_srli_epi64(slices, 32);
        __m512i bits = (slices & UINT32_MAX) - (long long)heap.start;
        __m512i starts = (slices & UINT32_MAX) + (intptr_t)heap.bytes;
        if (_mm512_cmpgt_epu64_mask(sizes, _mm512_set1_epi64(MARKS_WINDOW)) |
            _mm512_cmpeq_epu64_mask(sizes, _mm512_set1_epi64(END_MARKER_SIZE)))
            break;
        _mm512_storeu_si512(spans + at, _mm512_permutex2var_epi64(
                                            starts, _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11), sizes));
        _mm512_storeu_si512(
            spans + at + 4,
            _mm512_permutex2var_epi64(starts, _mm512_setr_epi64(4, 12, 5, 13, 6, 14, 7, 15), sizes));
        longest = _mm512_max_epu64(longest, sizes);
        /* So close together, their marks lie in one register. */
        size_t base = (values[at].bytes.offset - heap.start) / 8;
        if ((values[at + STEP - 1].bytes.offset - heap.start) / 8 - base > 64 - 8)
            break;
        __m512i first_bytes =
            _mm512_shuffle_epi8(_mm512_srli_epi64(bits, 3) - (long long)base, (__m512i)(BYTE_PLACES & 8));
        __m512i marks = _mm512_permutexvar_epi8((__m512i)((byte_lanes)first_bytes + (BYTE_PLACES & 7)),
                                                _mm512_loadu_si512(heap.marks + base));
        __mmask8 found =
            _mm512_test_epi64_mask(_mm512_srlv_epi64(marks, bits & 7), ~_mm512_sllv_epi64(ones, sizes)) |
            _mm512_cmpeq_epu64_mask(sizes, null_size);
        _mm256_storeu_si256((void *)place, _mm256_mask_compress_epi32(places, found, places));
        place += __builtin_popcount(found);
    }
    suspects->count = (size_t)(place - suspects->places);
    cells->longest = _mm512_reduce_max_epu64(longest);
    return at;
}

size_t list_suspects_quickly(const struct style *style, struct marked_heap heap, const union value *values,
                             size_t first, size_t end, struct cells *cells, struct suspects *suspects)
{
    return has_avx512() ? list_suspects(style, heap, values, first, end, cells, suspects) : first;
}

/* A suspect that is not like NULL or the end marker is marked. With no quote or escape, it needs quotes. */
static AVX512 char *quote_plain(const struct style *style, struct cells *cells, struct suspects *suspects,
                                char *room)
{
    const __m512i quotes = _mm512_set1_epi8(style->quote), escapes = _mm512_set1_epi8(style->escape);
    const char quote = style->quote;
    size_t left = 0, longest = cells->longest, null_size = style->null_size;
    struct span *spans = cells->spans;
    for (uint32_t *places = suspects->places, *place = places, *end = place + suspects->count; place < end;
         place++) {
        struct span text = spans[*place];
        uint64_t within = _bzhi_u64(~UINT64_C(0), (unsigned)MIN(text.size, (size_t)64));
        __m512i bytes = _mm512_mask_loadu_epi8(quotes, within, text.data);
        if (text.size > LONGEST_QUOTED || text.size == null_size ||
            (_mm512_mask_cmpeq_epi8_mask(within, bytes, quotes) |
             _mm512_mask_cmpeq_epi8_mask(within, bytes, escapes))) {
            places[left++] = *place;
            continue;
        }
        *room = quote;
        _mm512_storeu_si512(room + 1, bytes);
        spans[*place] = (struct span){room, text.size + 2};
        room += text.size + 2;
        longest = MAX(longest, text.size + 2);
    }
    suspects->count = left;
    cells->longest = longest;
    return room;
}

char *quote_quickly(const struct style *style, struct cells *cells, struct suspects *suspects, char *room)
{
    return style->csv && !style->is_within_json && has_avx512() ? quote_plain(style, cells, suspects, room)
                                                                : room;
}
#else
size_t list_suspects_quickly(const struct style *style, struct marked_heap heap, const union value *values,
                             size_t first, size_t end, struct cells *cells, struct suspects *suspects)
{
    (void)style, (void)heap, (void)values, (void)end, (void)cells, (void)suspects;
    return first;
}

char *quote_quickly(const struct style *style, struct cells *cells, struct suspects *suspects, char *room)
{
    (void)style, (void)cells, (void)suspects;
    return room;
}
#endif
