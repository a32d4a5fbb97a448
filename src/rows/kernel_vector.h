/* The vector kernel. A file for one instruction set defines these, then includes this:
 *
 *   VECTOR                  the attributes that allow its instructions
 *   REGISTER_SIZE           the bytes in one of its registers
 *   match(p, c)             a bit for each of the 64 bytes at p that equals c
 *   running_parity(bits)    as parity_by_shifts
 */
#pragma once

#include <string.h>

#define INLINE static inline __attribute__((always_inline)) VECTOR

typedef char lanes __attribute__((vector_size(REGISTER_SIZE), aligned(1), may_alias));

/* The hardware prefetcher stops at each page, and a mapped file's pages lie anywhere. */
enum { PREFETCH_AHEAD = 2048 };

/* An escape counts only inside quotes, so which quotes it protects must be settled in order. */
static uint64_t drop_escaped_quotes(uint64_t quotes, uint64_t escapes, size_t size, struct quote_state *state)
{
    bool inside = state->inside;
    uint64_t protected = state->escaped, last = 1ULL << (size - 1);
    state->escaped = false;
    for (uint64_t left = quotes | escapes; left; left &= left - 1) {
        uint64_t bit = left & -left;
        if (bit == protected) {
            quotes &= ~bit;
        } else if (bit & quotes) {
            inside = !inside;
        } else if (inside) {
            protected = bit << 1;
            state->escaped = bit == last;
        }
    }
    return quotes;
}

INLINE uint64_t first_bits(size_t size)
{
    return ~0ULL >> (64 - size);
}

enum quoting { UNQUOTED, DOUBLED_QUOTES, ESCAPED_QUOTES };

INLINE enum quoting quoting_of(const struct dialect *dialect)
{
    return !dialect->csv ? UNQUOTED : dialect->escape == dialect->quote ? DOUBLED_QUOTES : ESCAPED_QUOTES;
}

INLINE struct marks mark_quotes(const struct dialect *dialect, enum quoting quoting, const char *word,
                                size_t size, struct quote_state *state)
{
    struct marks marks = {0};
    if (quoting == UNQUOTED)
        return marks;
    marks.quotes = match(word, dialect->quote) & first_bits(size);
    if (quoting == ESCAPED_QUOTES) {
        uint64_t escapes = match(word, dialect->escape) & first_bits(size);
        if (escapes || state->escaped) {
            struct quote_state copy = *state; /* so that the caller's can stay in registers */
            marks.quotes = drop_escaped_quotes(marks.quotes, escapes, size, &copy);
            state->escaped = copy.escaped;
        }
    }
    marks.inside = running_parity(marks.quotes) ^ -(uint64_t)state->inside;
    state->inside = marks.inside >> 63;
    marks.inside &= first_bits(size);
    return marks;
}

/* What a scan gathers from word to word. */
struct tally {
    struct quote_state quote;
    uint64_t rows, other_breaks, quoted_breaks;
    uint64_t last_ends; /* of the last word that had any */
    size_t last_ends_at;
    lanes backslash_dots;
};

/* The byte before the word can be read. */
INLINE void scan_word(const struct dialect *dialect, enum quoting quoting, bool is_crlf, const char *word,
                      size_t size, size_t at, struct tally *tally)
{
    uint64_t inside = mark_quotes(dialect, quoting, word, size, &tally->quote).inside;
    uint64_t breaks = match(word, line_break_of(dialect)), ends = breaks & ~inside;
    if (is_crlf)
        ends &= match(word - 1, '\r');
#pragma GCC unroll 4
    for (size_t i = 0; i < 64; i += REGISTER_SIZE)
        tally->backslash_dots |=
            (lanes)(*(const lanes *)(word + i - 1) == '\\') & (lanes)(*(const lanes *)(word + i) == '.');
    tally->rows += (uint64_t)__builtin_popcountll(ends);
    if (is_crlf)
        tally->quoted_breaks |= breaks & inside;
    tally->other_breaks += (uint64_t)__builtin_popcountll(breaks ^ ends);
    uint64_t keep = -(uint64_t)!ends; /* a branch here would be a coin toss */
    tally->last_ends = (tally->last_ends & keep) | ends;
    tally->last_ends_at = (tally->last_ends_at & keep) | (at & ~keep);
}

/* The bytes before the first aligned word, and those after the last, are scanned in a copy. */
INLINE void scan_words(const struct dialect *dialect, enum quoting quoting, bool is_crlf, const char *data,
                       size_t size, struct row_scan *scan)
{
    struct tally tally = {.quote = scan->quote};
    for (size_t at = scan->at; at < size;) {
        char copy[1 + 64] = {at ? data[at - 1] : '\0'};
        size_t to_boundary = 64 - (uintptr_t)(data + at) % 64,
               count = size - at < to_boundary ? size - at : to_boundary;
        memcpy(copy + 1, data + at, count);
        scan_word(dialect, quoting, is_crlf, copy + 1, count, at, &tally);
        for (at += count; size - at >= 64; at += 64) {
            __builtin_prefetch(data + at + PREFETCH_AHEAD);
            scan_word(dialect, quoting, is_crlf, data + at, 64, at, &tally);
        }
    }
    if (tally.last_ends)
        scan->last_end = tally.last_ends_at + 64 - (size_t)__builtin_clzll(tally.last_ends);
    scan->at = size;
    scan->rows += tally.rows;
    scan->lines += tally.rows + tally.other_breaks;
    scan->quote = tally.quote;
    scan->saw_quoted_break |= (is_crlf ? tally.quoted_breaks : tally.other_breaks) != 0;
    lanes found = tally.backslash_dots;
    scan->saw_backslash_dot |= memchr(&found, 0xff, sizeof found) != NULL;
}

/* Each of the usual kinds of table gets a loop with no tests of the dialect in it. */
VECTOR static void scan_vector(const struct dialect *dialect, const char *data, size_t size,
                               struct row_scan *scan)
{
    enum quoting quoting = quoting_of(dialect);
    bool is_crlf = dialect->line_end == LINE_END_CRLF;
    if (quoting == UNQUOTED && !is_crlf)
        scan_words(dialect, UNQUOTED, false, data, size, scan);
    else if (quoting == DOUBLED_QUOTES && !is_crlf)
        scan_words(dialect, DOUBLED_QUOTES, false, data, size, scan);
    else if (quoting == DOUBLED_QUOTES)
        scan_words(dialect, DOUBLED_QUOTES, true, data, size, scan);
    else
        scan_words(dialect, quoting, is_crlf, data, size, scan);
}

INLINE struct marks mark_word(const struct dialect *dialect, const char *word, size_t size,
                              const char wanted[WALK_BYTES], struct quote_state *quote)
{
    struct marks marks = mark_quotes(dialect, quoting_of(dialect), word, size, quote);
    marks.matches =
        (match(word, wanted[0]) | match(word, wanted[1]) | match(word, wanted[2])) & first_bits(size);
    return marks;
}

VECTOR static void mark_vector(const struct dialect *dialect, const char *data, size_t size,
                               const char wanted[WALK_BYTES], struct quote_state *quote, struct marks *marks)
{
    for (; size >= 64; data += 64, size -= 64)
        *marks++ = mark_word(dialect, data, 64, wanted, quote);
    if (size) {
        char padded[64] = {0};
        memcpy(padded, data, size);
        *marks = mark_word(dialect, padded, size, wanted, quote);
    }
}
