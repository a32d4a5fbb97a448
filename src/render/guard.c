#include "render/guard.h"

#include "base/memory.h"
#include "render/guard_wide.h"
#include "render/marks.h"
#include "render/moves.h"

#include <ctype.h>

/* A value, and the marks of its special bytes. */
struct marked {
    struct span text;
    const char *marks;
    size_t first_bit;
};

static inline uint64_t marks_from(const struct marked *value, size_t at)
{
    size_t bit = value->first_bit + at, count = MIN(value->text.size - at, (size_t)MARKS_WINDOW);
    return load64(value->marks + bit / 8) >> bit % 8 & ((UINT64_C(1) << count) - 1);
}

static inline bool has_mark(const struct marked *value)
{
    uint64_t marks = marks_from(value, 0);
    for (size_t at = MARKS_WINDOW; at < value->text.size && !marks; at += MARKS_WINDOW)
        marks = marks_from(value, at);
    return marks != 0;
}

static inline bool is_null(const struct style *style, struct span text)
{
    return !style->is_within_json && text.size == style->null_size &&
           memcmp(text.data, style->null, text.size) == 0;
}

static inline bool is_end_marker(struct span text)
{
    return (text.size == 2) & (memcmp(text.data, "\\.", 2) == 0);
}

/* Sets `is_needed` if a mark calls for quotes. */
static char *escape_marked_quotes(const struct style *style, const struct marked *value, char *out,
                                  bool *is_needed)
{
    const char *text = value->text.data;
    /* Outside quotes the escape means nothing, so by itself it calls for none. */
    bool escape_is_plain = style->escape != style->quote && style->escape != *style->delimiter &&
                           style->escape != *style->row_end.data && *style->delimiter != '.' &&
                           *style->delimiter != '\\';
    char *end = escape_is_plain ? NULL : escape_quotes_quickly(out, value->text, style->quote, style->escape);
    size_t done = 0;
    if (end) {
        *is_needed |= has_mark(value);
        return end;
    }
    for (size_t window = 0; window < value->text.size; window += MARKS_WINDOW) {
        for (uint64_t marks = marks_from(value, window); marks; marks &= marks - 1) {
            size_t at = window + (size_t)__builtin_ctzll(marks);
            *is_needed |= text[at] != style->escape || !escape_is_plain;
            if (text[at] != style->quote && text[at] != style->escape)
                continue;
            out = copy_padded(out, text + done, at - done);
            *out++ = style->escape;
            done = at;
        }
    }
    return copy_padded(out, text + done, value->text.size - done);
}

static struct span quote(const struct style *style, const struct marked *value, char *room)
{
    bool is_needed = is_null(style, value->text) || is_end_marker(value->text);
    *room = style->quote;
    char *out = escape_marked_quotes(style, value, room + 1, &is_needed);
    *out++ = style->quote;
    if (style->is_within_json)
        return (struct span){room + 1, (size_t)(out - room) - 2};
    return is_needed ? (struct span){room, (size_t)(out - room)} : value->text;
}

static char *put_octal(char *out, char escape, unsigned char byte)
{
    return mempcpy(
        out,
        (char[]){escape, (char)('0' + (byte >> 6)), (char)('0' + (byte >> 3 & 7)), (char)('0' + (byte & 7))},
        4);
}

static char *put_escaped(const struct style *style, char *out, char byte)
{
    char letter = byte == '\n' ? 'n' : byte == '\r' ? 'r' : byte == '\t' ? 't' : byte;
    /* After the escape these would mean something else, or be found by one who knows no escapes. */
    if (letter == byte && (!ispunct((unsigned char)byte) || byte == '.' || byte == *style->row_end.data ||
                           (byte == '\\' && style->escape != '\\')))
        return put_octal(out, style->escape, (unsigned char)byte);
    out[0] = style->escape;
    out[1] = letter;
    return out + 2;
}

/* With `in_octal`, the first byte is written so, to differ from the NULL string. */
static struct span escape(const struct style *style, const struct marked *value, bool in_octal, char *room)
{
    const char *text = value->text.data;
    char *out = in_octal ? put_octal(room, style->escape, (unsigned char)*text) : room;
    size_t done = in_octal;
    for (size_t window = done; window < value->text.size; window += MARKS_WINDOW) {
        for (uint64_t marks = marks_from(value, window); marks; marks &= marks - 1) {
            size_t at = window + (size_t)__builtin_ctzll(marks);
            out = put_escaped(style, copy_padded(out, text + done, at - done), text[at]);
            done = at + 1;
        }
    }
    return (struct span){room, (size_t)(copy_padded(out, text + done, value->text.size - done) - room)};
}

static const char *fault_without_escape(const struct style *style, struct span text)
{
    if (is_null(style, text))
        return "the value is the table's NULL string, and with ESCAPE 'off' cannot be told from it; use "
               "FORMAT 'csv'";
    if (memchr(text.data, '\n', text.size) || memchr(text.data, '\r', text.size) ||
        memchr(text.data, *style->row_end.data, text.size) || memmem(text.data, text.size, "\\.", 2) ||
        (style->delimiter_size && memchr(text.data, *style->delimiter, text.size)))
        return "the value holds the delimiter, a line end or \\. , which ESCAPE 'off' cannot protect; use "
               "FORMAT 'csv'";
    return NULL;
}

static const char *guard(const struct style *style, const struct marked *value, char *room, struct span *cell)
{
    if (style->csv) {
        *cell = quote(style, value, room);
        return NULL;
    }
    if (!style->has_escape)
        return fault_without_escape(style, value->text);
    *cell = escape(style, value, false, room);
    if (is_null(style, *cell) && cell->size)
        *cell = escape(style, value, true, room);
    if (is_null(style, *cell))
        return "the value cannot be told from the table's NULL string in FORMAT 'text'; use 'csv' or another "
               "null";
    return NULL;
}

/* Room for all at once, so that earlier cells never move. Marks are counted only where that saves much. */
static char *make_room(struct cells *cells, const uint64_t *marks, size_t words, size_t count)
{
    enum { FEW_WORDS = 256 };
    size_t specials = words <= FEW_WORDS ? 64 * words : 0;
    for (size_t i = 0; words > FEW_WORDS && i < words; i++)
        specials += (size_t)__builtin_popcountll(marks[i]);
    cells->guarded.size = 0;
    return buffer_reserve(&cells->guarded, 64 * words + 3 * (specials + count) + PADDING);
}

static struct marked marked_value(struct marked_heap heap, struct slice slice)
{
    return (struct marked){{heap.bytes + slice.offset, slice.size}, heap.marks, slice.offset - heap.start};
}

/* Listing the suspects first spares a branch on each value that could not be predicted. */
static void list_suspects(const struct style *style, struct marked_heap heap, const union value *values,
                          size_t first, size_t end, struct cells *cells, struct suspects *suspects)
{
    first = list_suspects_quickly(style, heap, values, first, end, cells, suspects);
    size_t count = suspects->count, longest = cells->longest;
    for (size_t i = first; i < end; i++) {
        struct marked value = marked_value(heap, values[i].bytes);
        cells->spans[i] = value.text;
        longest = MAX(longest, value.text.size);
        suspects->places[count] = (uint32_t)i;
        bool is_suspect =
            has_mark(&value) | (value.text.size == style->null_size) | is_end_marker(value.text);
        count += is_suspect;
    }
    suspects->count = count;
    cells->longest = longest;
}

static const char *guard_suspects(const struct style *style, struct marked_heap heap,
                                  const union value *values, struct suspects suspects, struct cells *cells,
                                  char **room)
{
    *room = quote_quickly(style, cells, &suspects, *room);
    for (size_t n = 0; n < suspects.count; n++) {
        struct span *cell = &cells->spans[cells->failed = suspects.places[n]];
        struct marked value = marked_value(heap, values[cells->failed].bytes);
        const char *cause = guard(style, &value, *room, cell);
        if (cause)
            return cause;
        *room += cell->data == value.text.data ? 0 : cell->size + style->is_within_json;
        cells->longest = MAX(cells->longest, cell->size);
    }
    return NULL;
}

const char *guard_values(const struct style *style, const char *heap, const union value *values, size_t count,
                         struct cells *cells, struct buffer *marks)
{
    enum { STEP = 256 };
    cells->longest = 0;
    if (!count)
        return NULL;
    size_t start = values->bytes.offset;
    size_t words = (values[count - 1].bytes.offset + values[count - 1].bytes.size - start + 63) / 64;
    uint64_t *bits = (void *)buffer_reserve(marks, words * sizeof *bits + PADDING);
    mark_bytes(heap + start, words, &style->special, bits);
    memset(bits + words, 0, PADDING);
    const struct marked_heap marked = {heap, (char *)bits, start};
    const char *cause = NULL;
    char *room = NULL;
    for (size_t first = 0; first < count && !cause; first += STEP) {
        uint32_t places[STEP + 8];
        struct suspects suspects = {places, 0};
        list_suspects(style, marked, values, first, MIN(first + STEP, count), cells, &suspects);
        if (!suspects.count)
            continue;
        room = room ? room : make_room(cells, bits, words, count);
        cause = guard_suspects(style, marked, values, suspects, cells, &room);
    }
    return cause;
}

const char *style_append_field(const struct style *style, struct span value, struct buffer *out)
{
    struct buffer padded = {0}, marks = {0};
    struct span cell;
    struct cells cells = {.spans = &cell};
    buffer_append(&padded, value.data, value.size);
    buffer_reserve(&padded, PADDING);
    const char *cause = guard_values(style, padded.data, &(union value){.bytes.size = (uint32_t)value.size},
                                     1, &cells, &marks);
    if (!cause)
        buffer_append(out, cell.data, cell.size);
    buffer_free(&cells.guarded);
    buffer_free(&marks);
    buffer_free(&padded);
    return cause;
}
