#include "render/moves.h"

#include "column/vector.h"

enum { SHORT_MOVE = 16 };

/* Each move has a fixed size and may run past its cell; what follows is written later, over the excess. */
void join_cells_baseline(const struct tile *shared, char *text, size_t *ends)
{
    const struct tile tile = *shared; /* which the stores then cannot touch */
    const uint64_t delimiter = load64(tile.delimiter.data);
    char *out = text;
    for (size_t row = 0; row < tile.rows; row++) {
        const struct span *cell = tile.cells + row;
        for (size_t column = 0; column < tile.width; column++, cell += tile.stride) {
            struct span field = *cell;
            if (tile.longest[column] <= SHORT_MOVE)
                memcpy(out, field.data, SHORT_MOVE);
            else if (field.size <= PADDING)
                memcpy(out, field.data, PADDING);
            else
                memcpy(out, field.data, field.size);
            store64(out + field.size, delimiter);
            out += field.size + tile.delimiter.size;
        }
        out = tile_end_row(&tile, out);
        ends[row] = (size_t)(out - text);
    }
}

void spread_cells_baseline(struct span *cells, size_t count, const uint8_t *levels, uint8_t present,
                           size_t rows, struct span filler)
{
    while (count < rows--) {
        bool has_value = levels[rows] == present;
        count -= has_value;
        const struct span *choices[] = {&filler, &cells[count]}; /* a branch would be a guess */
        cells[rows] = *choices[has_value];
    }
}

#if defined __x86_64__
#include "render/moves_avx512.h"

static AVX512 void join_cells_avx512(const struct tile *shared, char *text, size_t *ends)
{
    const struct tile tile = *shared;
    const __m512i delimiters = _mm512_set1_epi8(*tile.delimiter.data);
    char *out = text;
    for (size_t row = 0; row < tile.rows; row++) {
        const struct span *cell = tile.cells + row;
#pragma GCC unroll 4
        for (size_t column = 0; column < tile.width; column++, cell += tile.stride)
            out = move_cell(out, *cell, tile.longest[column], delimiters);
        out = tile_end_row(&tile, out);
        ends[row] = (size_t)(out - text);
    }
}

/* From the end, four cells a step, so that none is overwritten before it has moved. */
static AVX512 void spread_cells_avx512(struct span *cells, size_t count, const uint8_t *levels,
                                       uint8_t present, size_t rows, struct span filler)
{
    const __m512i fillers = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)&filler));
    for (; rows >= 4 && count < rows; rows -= 4) {
        __m128i four = _mm_cvtsi32_si128((int)load32(levels + rows - 4));
        __mmask8 halves =
            (__mmask8)_mm_cmpeq_epi8_mask(_mm_unpacklo_epi8(four, four), _mm_set1_epi8((char)present));
        count -= (size_t)__builtin_popcount(halves) / 2;
        _mm512_storeu_si512(cells + rows - 4,
                            _mm512_mask_expand_epi64(fillers, halves, _mm512_loadu_si512(cells + count)));
    }
    spread_cells_baseline(cells, count, levels, present, rows, filler);
}

/* Puts an escape before every byte, and then drops those that are not needed. */
static AVX512 char *escape_quotes_avx512(char *out, struct span text, char quote, char escape)
{
    const uint64_t ESCAPES = 0x5555555555555555;
    const __m256i quotes = _mm256_set1_epi8(quote), escapes = _mm256_set1_epi8(escape);
    const __m512i before = _mm512_set1_epi16((unsigned char)escape);
    for (size_t at = 0; at < text.size; at += 32) {
        __m256i bytes = _mm256_loadu_si256((const void *)(text.data + at));
        uint64_t kept =
            _pdep_u64(_mm256_cmpeq_epi8_mask(bytes, quotes) | _mm256_cmpeq_epi8_mask(bytes, escapes),
                      ESCAPES) |
            ~ESCAPES;
        kept = text.size - at < 32 ? _bzhi_u64(kept, (unsigned)(2 * (text.size - at))) : kept;
        __m512i pairs = _mm512_or_si512(_mm512_slli_epi16(_mm512_cvtepu8_epi16(bytes), 8), before);
        out = store_kept(out, pairs, kept);
    }
    return out;
}

void join_cells(const struct tile *tile, char *text, size_t *ends)
{
    (tile->delimiter.size == 1 && has_avx512() ? join_cells_avx512 : join_cells_baseline)(tile, text, ends);
}

void spread_cells(struct span *cells, size_t count, const uint8_t *levels, uint8_t present, size_t rows,
                  struct span filler)
{
    (has_avx512() ? spread_cells_avx512 : spread_cells_baseline)(cells, count, levels, present, rows, filler);
}

char *escape_quotes_quickly(char *out, struct span text, char quote, char escape)
{
    return has_avx512() ? escape_quotes_avx512(out, text, quote, escape) : NULL;
}
#else
void join_cells(const struct tile *tile, char *text, size_t *ends)
{
    join_cells_baseline(tile, text, ends);
}

void spread_cells(struct span *cells, size_t count, const uint8_t *levels, uint8_t present, size_t rows,
                  struct span filler)
{
    spread_cells_baseline(cells, count, levels, present, rows, filler);
}

char *escape_quotes_quickly(char *out, struct span text, char quote, char escape)
{
    (void)out, (void)text, (void)quote, (void)escape;
    return NULL;
}
#endif
