/* Three short loops, since the processor could not overlap the steps of one long one: find the elements, work
 * out each one's move, and make the moves. Only the last is a step for each element. */
#include "parquet/snappy_wide.h"

#if defined __x86_64__
#include "base/avx512.h"
#include "base/error.h"
#include "parquet/snappy_moves.h"

#define INLINE ALWAYS_INLINE AVX512

/* A stride of packed bytes holds the starts of LANES elements at most. A batch makes less than 64 KiB. */
enum { STRIDE = 64, LANES = STRIDE / 2, BATCH = 480, ROOM = BATCH + 2 * LANES, UNUSUAL = 0x80 };

typedef uint16_t word_lanes __attribute__((vector_size(STRIDE)));

#define WORD_PLACES ((word_lanes){EIGHT_FROM(0), EIGHT_FROM(8), EIGHT_FROM(16), EIGHT_FROM(24)})

struct batch_of_elements {
    size_t count;
    uint16_t tags[ROOM];      /* in the low byte */
    uint16_t following[ROOM]; /* a copy's next two bytes; a literal's place among the batch's packed bytes */
    uint16_t to[ROOM];        /* from where the batch's output starts, and one more for its end */
    intptr_t from[ROOM];      /* an address; negated if one plain move will not do */
};

INLINE __m512i look_up(__m512i table, __m512i places)
{
    return _mm512_permutexvar_epi8(places, table);
}

INLINE uint32_t first_lane(__m512i lanes)
{
    return (uint32_t)_mm_cvtsi128_si32(_mm512_castsi512_si128(lanes));
}

/* For each byte, where an element that started there would end; UNUSUAL or more if it is that. */
INLINE __m512i ends_of(__m512i bytes)
{
    const byte_lanes literal_sizes =
        (BYTE_PLACES + 2) | ((byte_lanes)(BYTE_PLACES >= SHORT_LITERAL) & UNUSUAL);
    const __m512i copy_sizes =
        _mm512_set1_epi32((int)(2U << 8 * COPY_1 | 3U << 8 * COPY_2 | 0x80U << 8 * COPY_4));
    __m512i kinds = (__m512i)((byte_lanes)bytes & 3);
    __m512i sizes = _mm512_mask_permutexvar_epi8(_mm512_shuffle_epi8(copy_sizes, kinds),
                                                 _mm512_testn_epi8_mask(kinds, kinds),
                                                 _mm512_srli_epi16(bytes, 2), (__m512i)literal_sizes);
    return _mm512_adds_epu8((__m512i)BYTE_PLACES, sizes);
}

/* Word n gets the start of the n-th element from `entries`, in both its bytes. Each round doubles how far a
 * link leads, and the words whose number has that bit follow it. The last element links to itself. */
INLINE __m512i follow_links(__m512i ends, __m512i entries, __m512i *lasts)
{
    static const uint64_t WORDS_WITH_BIT[] = {0xcccccccccccccccc, 0xf0f0f0f0f0f0f0f0, 0xff00ff00ff00ff00,
                                              0xffff0000ffff0000, 0xffffffff00000000};
    __m512i links = _mm512_mask_mov_epi8((__m512i)BYTE_PLACES,
                                         _mm512_cmplt_epu8_mask(ends, _mm512_set1_epi8(STRIDE)), ends);
    __m512i starts = entries;
#pragma GCC unroll 5
    for (size_t bit = 0; bit < COUNT_OF(WORDS_WITH_BIT); bit++, links = look_up(links, links))
        starts = _mm512_mask_permutexvar_epi8(starts, WORDS_WITH_BIT[bit], starts, links);
    *lasts = look_up(links, entries);
    return starts;
}

/* Returns the packed size of the elements found. */
__attribute__((noinline)) static AVX512 size_t find_elements(struct span packed,
                                                             struct batch_of_elements *batch)
{
    size_t count = 0, at = 0, entry = 0;
    __m512i entries = {0}, lasts;
    for (; count < BATCH && at + 2 * STRIDE <= packed.size; at += STRIDE) {
        __m512i bytes = _mm512_loadu_si512(packed.data + at), ends = ends_of(bytes);
        __m512i starts = follow_links(ends, entries, &lasts), exits = look_up(ends, lasts);
        size_t exit = (uint8_t)first_lane(exits);
        if (exit >= UNUSUAL)
            break;
        __m512i tags = look_up(bytes, starts);
        __m512i following = _mm512_permutex2var_epi8(bytes, (__m512i)((word_lanes)starts + 0x201),
                                                     _mm512_loadu_si512(packed.data + at + STRIDE));
        following =
            _mm512_mask_add_epi16(following, _mm512_testn_epi16_mask(tags, _mm512_set1_epi16(3)),
                                  (__m512i)((word_lanes)starts & 0xff), _mm512_set1_epi16((short)(at + 1)));
        _mm512_storeu_si512(batch->tags + count, tags);
        _mm512_storeu_si512(batch->following + count, following);
        count += (size_t)__builtin_popcount(_mm512_cmpneq_epi16_mask(starts, lasts)) + 1;
        entries = (__m512i)((byte_lanes)exits & (STRIDE - 1));
        entry = exit - STRIDE;
    }
    batch->count = count;
    return at + entry;
}

INLINE __m512i running_sums(__m512i words)
{
    static const uint32_t UPPER_HALVES[] = {0xf0f0f0f0, 0xff00ff00, 0xffff0000};
    words = _mm512_add_epi16(words, _mm512_slli_epi64(words, 16));
    words = _mm512_add_epi16(words, _mm512_slli_epi64(words, 32));
#pragma GCC unroll 3
    for (size_t i = 0; i < COUNT_OF(UPPER_HALVES); i++) {
        __m512i last_below = (__m512i)((WORD_PLACES & (uint16_t)(0xfffc << i)) - 1);
        words = _mm512_add_epi16(words, _mm512_maskz_permutexvar_epi16(UPPER_HALVES[i], last_below, words));
    }
    return words;
}

/* Where 32 elements come from: offsets of 17 bits from the output, for copies, or else the packed bytes. */
struct sources {
    __m512i offsets;
    uint32_t negative, copies, awkward;
};

INLINE void store_sources(intptr_t *from, struct sources sources, const char *packed, const char *out)
{
    const __m512i signs = _mm512_movm_epi16(sources.negative);
#pragma GCC unroll 4
    for (int first = 0; first < LANES; first += 8) {
        __m512i own = (__m512i){EIGHT_FROM(0)} + first, order = own + (own + LANES) * 0x1000100010000;
        __m512i addresses =
            _mm512_permutex2var_epi16(sources.offsets, order, signs) +
            _mm512_mask_mov_epi64(_mm512_set1_epi64((intptr_t)packed), (__mmask8)(sources.copies >> first),
                                  _mm512_set1_epi64((intptr_t)out));
        _mm512_storeu_si512(from + first,
                            _mm512_mask_sub_epi64(addresses, (__mmask8)(sources.awkward >> first),
                                                  _mm512_setzero_si512(), addresses));
    }
}

/* Returns false if a copy has no distance, or reaches back past the `made` bytes before `out`. */
__attribute__((noinline)) static AVX512 bool plan_moves(struct batch_of_elements *batch, const char *packed,
                                                        const char *out, size_t made)
{
    const __m512i before = _mm512_set1_epi16((short)MIN(made, (size_t)UINT16_MAX));
    __m512i total = {0};
    uint32_t damaged = 0;
    for (size_t at = 0, count = batch->count; at < count; at += LANES) {
        uint32_t found = _bzhi_u32(~0U, (unsigned)MIN(count - at, (size_t)LANES));
        word_lanes tags = (word_lanes)_mm512_maskz_loadu_epi16(found, batch->tags + at) & 0xff;
        word_lanes following = (word_lanes)_mm512_maskz_loadu_epi16(found, batch->following + at);
        uint32_t copies = _mm512_test_epi16_mask((__m512i)tags, _mm512_set1_epi16(3));
        uint32_t near = _mm512_test_epi16_mask((__m512i)tags, _mm512_set1_epi16(COPY_1));
        __m512i lengths = _mm512_maskz_mov_epi16(
            found, _mm512_mask_mov_epi16((__m512i)((tags >> 2) + 1), near, (__m512i)((tags >> 2 & 7) + 4)));
        __m512i distances = _mm512_mask_mov_epi16((__m512i)following, near,
                                                  (__m512i)((following & 0xff) | (tags << 3 & 0x700)));
        __m512i ends = _mm512_add_epi16(running_sums(lengths), total), to = _mm512_sub_epi16(ends, lengths);
        total = _mm512_permutexvar_epi16(_mm512_set1_epi16(LANES - 1), ends);
        damaged |= _mm512_mask_cmpge_epu16_mask(copies, (__m512i)((word_lanes)distances - 1),
                                                _mm512_adds_epu16(before, to));
        _mm512_storeu_si512(batch->to + at, to);
        struct sources sources = {_mm512_mask_sub_epi16(distances, copies, to, distances),
                                  _mm512_mask_cmplt_epu16_mask(copies, to, distances), copies,
                                  _mm512_mask_cmplt_epu16_mask(copies, distances, lengths) |
                                      _mm512_cmpgt_epu16_mask(lengths, _mm512_set1_epi16(MOVE))};
        store_sources(batch->from + at, sources, packed, out);
    }
    batch->to[batch->count] = (uint16_t)first_lane(total);
    return !damaged;
}

static inline const char *at_address(intptr_t address)
{
    return (const char *)address; /* NOLINT(performance-no-int-to-ptr) */
}

__attribute__((noinline)) static AVX512 void make_moves(const struct batch_of_elements *batch, char *out)
{
    const size_t count = batch->count;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        char *to = out + batch->to[i];
        if (__builtin_expect(batch->from[i] > 0, 1)) {
            move(to, at_address(batch->from[i]));
            continue;
        }
        size_t length = (size_t)(batch->to[i + 1] - batch->to[i]),
               distance = (size_t)((intptr_t)to + batch->from[i]);
        if (distance < length)
            repeat(to, distance, length);
        else
            _mm512_storeu_si512(to, _mm512_loadu_si512(at_address(-batch->from[i])));
    }
}

void snappy_unpack_usual(struct span *packed, char *out, size_t size, size_t *made)
{
    struct batch_of_elements batch;
    for (bool goes_on = has_avx512(); goes_on; goes_on = batch.count >= BATCH) {
        size_t used = find_elements(*packed, &batch);
        if (!plan_moves(&batch, packed->data, out + *made, *made) || batch.to[batch.count] > size - *made)
            return;
        make_moves(&batch, out + *made);
        *made += batch.to[batch.count];
        *packed = (struct span){packed->data + used, packed->size - used};
    }
}
#else
void snappy_unpack_usual(struct span *packed, char *out, size_t size, size_t *made)
{
    (void)packed, (void)out, (void)size, (void)made;
}
#endif
