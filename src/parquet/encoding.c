#include "parquet/encoding.h"

#include "parquet/bits.h"
#include "parquet/julian.h"

enum { STEP = 512, STEP_BYTES = 16 * 1024 };

static bool damaged(struct error *err)
{
    return failure(err, "its values are damaged, or fewer than it claims");
}

/* The compiler makes vector code of a loop whose length it knows. */
static void widen_signed(const char *restrict from, size_t count, union value *restrict values)
{
    enum { AT_ONCE = 16 };
    for (; count >= AT_ONCE; count -= AT_ONCE, values += AT_ONCE, from += 4 * AT_ONCE) {
        int32_t numbers[AT_ONCE];
        memcpy(numbers, from, sizeof numbers);
        for (size_t i = 0; i < AT_ONCE; i++)
            values[i].number = numbers[i];
    }
    for (size_t i = 0; i < count; i++)
        values[i].number = (int32_t)load32(from + 4 * i);
}

/* Takes values of the type's own size that lie back to back. */
static void add_fixed(const struct type *type, const char *from, size_t count, struct vector *into)
{
    union value *values = vector_add_values(into, count);
    if (type->in_bytes) {
        uint32_t offset = (uint32_t)into->heap.size;
        memcpy(vector_add_bytes(into, count * type->size), from, count * type->size);
        for (size_t i = 0; i < count; i++, offset += type->size)
            values[i].bytes = (struct slice){offset, type->size};
    } else if (type->size == 8) {
        memcpy(values, from, count * 8);
    } else if (type->size == 4 && type->kind != KIND_UNSIGNED) {
        widen_signed(from, count, values);
    } else {
        for (size_t i = 0; i < count; i++)
            values[i].number = widen(type, bits_at(from + i * type->size, 0, 8 * type->size));
    }
}

static bool read_plain_fixed(struct decoder *decoder, size_t count, struct vector *into, struct error *err)
{
    struct pages *pages = decoder->pages;
    size_t size = decoder->leaf->type.size;
    for (size_t step; count; count -= step, pages->at += step * size) {
        if (!pages_need(pages, size, err))
            return false;
        step = MIN(count, pages_rest(pages).size / size);
        add_fixed(&decoder->leaf->type, pages_rest(pages).data, step, into);
    }
    return true;
}

/* Lists the values that lie whole in `bytes`, whose place in the heap is `base`. Returns their size. */
static inline size_t list_values(struct span bytes, size_t base, union value **next, const union value *end)
{
    union value *value = *next;
    size_t at = 0;
    for (size_t size; value < end && at + 4 + (size = load32(bytes.data + at)) <= bytes.size; at += 4 + size)
        value++->bytes = (struct slice){(uint32_t)(base + at + 4), (uint32_t)size};
    *next = value;
    return at;
}

/* The lengths go into the heap with the values, so that one copy serves for all. */
static bool read_plain_bytes(struct decoder *decoder, size_t count, struct vector *into, struct error *err)
{
    struct pages *pages = decoder->pages;
    union value *value = vector_add_values(into, count), *end = value + count;
    while (value < end) {
        if (!pages_need(pages, 4, err) || !pages_need(pages, 4 + (size_t)load32(pages_rest(pages).data), err))
            return false;
        struct span rest = pages_rest(pages);
        size_t at = list_values(rest, into->heap.size, &value, end);
        memcpy(vector_add_bytes(into, at), rest.data, at);
        pages->at += at;
    }
    return true;
}

static bool read_plain_booleans(struct decoder *decoder, size_t count, struct vector *into, struct error *err)
{
    if (!pages_need(decoder->pages, (decoder->done + count + 7) / 8, err))
        return false;
    const char *bits = pages_rest(decoder->pages).data;
    union value *values = vector_add_values(into, count);
    for (size_t i = 0; i < count; i++)
        values[i].number = (int64_t)bits_at(bits, decoder->done + i, 1);
    return true;
}

static bool read_boolean_runs(struct decoder *decoder, size_t count, struct vector *into, struct error *err)
{
    uint32_t bits[STEP];
    for (size_t step; count; count -= step) {
        step = MIN(count, (size_t)STEP);
        if (!runs_read(&decoder->runs, step, 2, bits))
            return damaged(err);
        union value *values = vector_add_values(into, step);
        for (size_t i = 0; i < step; i++)
            values[i].number = bits[i];
    }
    return true;
}

static bool read_indexes(struct decoder *decoder, size_t count, struct vector *into, struct error *err)
{
    return runs_read(&decoder->runs, count, into->dictionary->values.count,
                     vector_add_indexes(into, count)) ||
           failure(err, "its dictionary indexes are damaged");
}

static bool read_deltas(struct decoder *decoder, size_t count, struct vector *into, struct error *err)
{
    const struct type type = decoder->leaf->type;
    union value *values = vector_add_values(into, count);
    if (!delta_read(&decoder->numbers, count, values))
        return damaged(err);
    for (size_t i = 0; type.size == 4 && i < count; i++)
        values[i].number = widen(&type, (uint64_t)values[i].number);
    return true;
}

static bool read_delta_lengths(struct decoder *decoder, size_t count, struct vector *into, struct error *err)
{
    struct span rest = pages_rest(decoder->pages);
    union value *values = vector_add_values(into, count);
    size_t total = 0;
    if (!delta_read(&decoder->numbers, count, values))
        return damaged(err);
    for (size_t i = 0; i < count; total += values[i++].bytes.size)
        values[i].bytes = (struct slice){(uint32_t)(into->heap.size + total), (uint32_t)values[i].number};
    if (total > rest.size)
        return damaged(err);
    memcpy(vector_add_bytes(into, total), rest.data, total);
    decoder->pages->at += total;
    return true;
}

static bool add_prefixed(struct decoder *decoder, size_t shared, size_t own, struct vector *into,
                         struct error *err)
{
    const struct type *type = &decoder->leaf->type;
    struct buffer *value = &decoder->previous;
    struct span rest = pages_rest(decoder->pages);
    if (shared > value->size || own > rest.size || (type->size && shared + own != type->size))
        return damaged(err);
    if (into->heap.size + shared + own > PAGE_LIMIT)
        return failure(err, "a few of its values come to more than %zu MiB", PAGE_LIMIT / MIB);
    value->size = shared;
    memcpy(buffer_reserve(value, own + PADDING), rest.data, own);
    value->size += own;
    decoder->pages->at += own;
    decoder->usual_size = MAX(decoder->usual_size, value->size);
    if (type->size) {
        add_fixed(type, value->data, 1, into);
    } else {
        vector_add_values(into, 1)->bytes = (struct slice){(uint32_t)into->heap.size, (uint32_t)value->size};
        memcpy(vector_add_bytes(into, value->size), value->data, value->size);
    }
    return true;
}

static bool read_prefixed(struct decoder *decoder, size_t count, struct vector *into, struct error *err)
{
    union value shared[STEP], own[STEP];
    for (size_t step; count; count -= step) {
        step = MIN(count, (size_t)STEP);
        if (!delta_read(&decoder->prefixes, step, shared) || !delta_read(&decoder->numbers, step, own))
            return damaged(err);
        for (size_t i = 0; i < step; i++) {
            if (!add_prefixed(decoder, (uint32_t)shared[i].number, (uint32_t)own[i].number, into, err))
                return false;
        }
    }
    return true;
}

static bool read_split(struct decoder *decoder, size_t count, struct vector *into, struct error *err)
{
    struct span rest = pages_rest(decoder->pages);
    size_t size = decoder->leaf->type.size, total = rest.size / size;
    if (rest.size % size || count > total - decoder->done)
        return damaged(err);
    for (size_t first = 0, step; first < count; first += step) {
        step = MIN(count - first, STEP_BYTES / size + 1);
        char *joined = buffer_reserve(&decoder->previous, step * size + PADDING);
        for (size_t byte = 0; byte < size; byte++) {
            const char *stream = rest.data + byte * total + decoder->done + first;
            for (size_t i = 0; i < step; i++)
                joined[i * size + byte] = stream[i];
        }
        add_fixed(&decoder->leaf->type, joined, step, into);
    }
    return true;
}

/* Leaves the page at the bytes after the numbers. */
static bool open_lengths(struct delta *delta, struct pages *pages)
{
    struct span following;
    if (!delta_open(delta, pages_rest(pages)) || !delta_following(*delta, &following))
        return false;
    pages->at = pages->bytes.size - following.size;
    return true;
}

/* A page of NULLs may have no bytes at all; then any read fails. */
static bool open_runs(struct decoder *decoder, bool is_indexed)
{
    struct thrift in = thrift_of(pages_rest(decoder->pages));
    struct span head = thrift_take(&in, is_indexed ? 1 : 4);
    unsigned width = is_indexed && head.size ? (unsigned char)*head.data : 1;
    decoder->runs = runs_of((struct span){in.at, (size_t)(in.end - in.at)}, width);
    return width <= 32;
}

#define ONLY(physical) (1U << PHYSICAL_##physical)
#define ANY_FIXED (ONLY(INT32) | ONLY(INT64) | ONLY(INT96) | ONLY(FLOAT) | ONLY(DOUBLE) | ONLY(FIXED))

static const struct {
    enum encoding encoding;
    unsigned physicals;
    bool (*read)(struct decoder *decoder, size_t count, struct vector *into, struct error *err);
} DECODERS[] = {
    {PLAIN, ANY_FIXED, read_plain_fixed},
    {PLAIN, ONLY(BYTES), read_plain_bytes},
    {PLAIN, ONLY(BOOLEAN), read_plain_booleans},
    {PLAIN_DICTIONARY, ~0U, read_indexes},
    {RLE_DICTIONARY, ~0U, read_indexes},
    {RLE, ONLY(BOOLEAN), read_boolean_runs},
    {DELTA_BINARY_PACKED, ONLY(INT32) | ONLY(INT64), read_deltas},
    {DELTA_LENGTH_BYTE_ARRAY, ONLY(BYTES), read_delta_lengths},
    {DELTA_BYTE_ARRAY, ONLY(BYTES) | ONLY(FIXED), read_prefixed},
    {BYTE_STREAM_SPLIT, ANY_FIXED, read_split},
};

bool decoder_open(struct decoder *decoder, const struct leaf *leaf, struct pages *pages, struct error *err)
{
    const struct page_header *header = &pages->header;
    /* Old writers label a dictionary with the encoding of the pages that use it. */
    int32_t encoding =
        header->kind == PAGE_DICTIONARY && encoding_is_indexed(header->encoding) ? PLAIN : header->encoding;
    decoder_close(decoder);
    *decoder = (struct decoder){.leaf = leaf, .pages = pages};
    for (size_t i = 0; i < COUNT_OF(DECODERS); i++) {
        if ((int32_t)DECODERS[i].encoding == encoding && DECODERS[i].physicals >> leaf->physical & 1)
            decoder->read = DECODERS[i].read;
    }
    if (!decoder->read || (header->kind == PAGE_DICTIONARY && encoding != PLAIN))
        return failure(err, "encoding %d is unknown, or not for this type", encoding);
    if (encoding_is_indexed(encoding) || encoding == RLE)
        return open_runs(decoder, encoding != RLE) || damaged(err);
    if (leaf->type.in_bytes)
        decoder->usual_size = (size_t)header->size / (size_t)MAX(header->entries, 1);
    if (encoding == DELTA_BINARY_PACKED)
        return delta_open(&decoder->numbers, pages_rest(pages)) || damaged(err);
    if (encoding == DELTA_BYTE_ARRAY && !open_lengths(&decoder->prefixes, pages))
        return damaged(err);
    if (encoding == DELTA_BYTE_ARRAY || encoding == DELTA_LENGTH_BYTE_ARRAY)
        return open_lengths(&decoder->numbers, pages) || damaged(err);
    return true;
}

void decoder_close(struct decoder *decoder)
{
    buffer_free(&decoder->previous);
}

static bool check_decimals(const struct vector *vector, size_t first, struct error *err)
{
    for (size_t i = first; i < vector->count; i++) {
        struct span bytes = vector_get(vector, i).bytes;
        if (bytes.size > DECIMAL_BYTES_LIMIT && decimal_trim(bytes).size > DECIMAL_BYTES_LIMIT)
            return failure(err, "a decimal has more than %d digits", DECIMAL_DIGITS_LIMIT);
    }
    return true;
}

bool decoder_read(struct decoder *decoder, size_t count, struct vector *into, struct error *err)
{
    const struct type *type = &decoder->leaf->type;
    if (count && !decoder->read(decoder, count, into, err))
        return false;
    decoder->done += count;
    if (type->is_julian && !into->dictionary)
        julian_to_gregorian(type, into, into->count - count);
    bool may_be_long = type->kind == KIND_DECIMAL && (!type->size || type->size > DECIMAL_BYTES_LIMIT);
    return !may_be_long || into->dictionary || check_decimals(into, into->count - count, err);
}

static void adopt_page(struct pages *pages, size_t size, struct buffer *into)
{
    *into = pages->bytes;
    into->size = size;
    pages->bytes = (struct buffer){0};
}

static bool adopt_plain_bytes(struct decoder *decoder, size_t count, struct vector *into, struct error *err)
{
    union value *value = vector_add_values(into, count), *end = value + count;
    adopt_page(decoder->pages, list_values(pages_rest(decoder->pages), 0, &value, end), &into->heap);
    return value == end || failure(err, "it ends before its last value");
}

static bool adopt_plain_numbers(struct decoder *decoder, size_t count, struct vector *into, struct error *err)
{
    if (!pages_need(decoder->pages, count * sizeof(union value), err))
        return false;
    adopt_page(decoder->pages, count * sizeof(union value), &into->values);
    into->count = count;
    return true;
}

bool decoder_read_all(struct decoder *decoder, size_t count, struct vector *into, struct error *err)
{
    const struct type *type = &decoder->leaf->type;
    bool are_values =
        decoder->read == read_plain_fixed && !type->in_bytes && type->size == sizeof(union value);
    size_t kept = are_values ? 0 : count * sizeof(union value);
    size_t copied = decoder->read == read_plain_fixed && type->in_bytes ? count * type->size : 0;
    if (!pages_afford(decoder->pages, kept, copied, err))
        return false;
    if (are_values)
        decoder->read = adopt_plain_numbers;
    else if (decoder->read == read_plain_bytes)
        decoder->read = adopt_plain_bytes;
    return decoder_read(decoder, count, into, err);
}
