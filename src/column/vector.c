#include "column/vector.h"

#include "base/memory.h"

enum { RENDERED_VALUES_LIMIT = 1 << 17, RENDERED_BYTES_LIMIT = 2 << 20 };

struct dictionary *dictionary_new(struct vector *values, uint64_t uses)
{
    struct dictionary *dictionary = NEW(struct dictionary);
    dictionary->users = 1;
    dictionary->values = *values;
    dictionary->is_worth_rendering = values->count <= MIN(uses / 2, (uint64_t)RENDERED_VALUES_LIMIT) &&
                                     values->heap.size <= RENDERED_BYTES_LIMIT;
    for (size_t i = 0; values->in_bytes && i < values->count; i++)
        dictionary->longest = MAX(dictionary->longest, vector_values(values)[i].bytes.size);
    *values = (struct vector){0};
    return dictionary;
}

struct dictionary *dictionary_retain(struct dictionary *dictionary)
{
    if (dictionary)
        atomic_fetch_add(&dictionary->users, 1);
    return dictionary;
}

void dictionary_release(struct dictionary *dictionary)
{
    if (!dictionary || atomic_fetch_sub(&dictionary->users, 1) != 1)
        return;
    vector_clear(&dictionary->values);
    free(atomic_load(&dictionary->rendered));
    free(dictionary);
}

static void *add(struct buffer *buffer, size_t size, size_t padding)
{
    char *room = buffer_reserve(buffer, size + padding);
    buffer->size += size;
    return room;
}

union value *vector_add_values(struct vector *vector, size_t count)
{
    vector->count += count;
    return add(&vector->values, count * sizeof(union value), 0);
}

uint32_t *vector_add_indexes(struct vector *vector, size_t count)
{
    vector->count += count;
    return add(&vector->values, count * sizeof(uint32_t), 0);
}

char *vector_add_bytes(struct vector *vector, size_t size)
{
    return add(&vector->heap, size, PADDING);
}

void vector_copy_values(struct vector *vector, const struct vector *from, size_t first, size_t count)
{
    union value *values = vector_add_values(vector, count);
    const uint32_t *indexes = from->dictionary ? vector_indexes(from) : NULL;
    const struct vector *source = indexes ? &from->dictionary->values : from;
    for (size_t i = 0; i < count; i++)
        values[i] = vector_values(source)[indexes ? indexes[first + i] : first + i];
    if (!from->in_bytes)
        return;
    size_t total = 0, offset = vector->heap.size;
    for (size_t i = 0; i < count; i++)
        total += values[i].bytes.size;
    vector_add_bytes(vector, total);
    for (size_t i = 0; i < count; i++) {
        memcpy(vector->heap.data + offset, source->heap.data + values[i].bytes.offset, values[i].bytes.size);
        values[i].bytes.offset = (uint32_t)offset;
        offset += values[i].bytes.size;
    }
}

void vector_flatten(struct vector *vector)
{
    if (!vector->dictionary)
        return;
    struct vector indexed = *vector;
    vector->dictionary = NULL;
    vector->values = (struct buffer){0};
    vector->count = 0;
    vector_copy_values(vector, &indexed, 0, indexed.count);
    buffer_free(&indexed.values);
    dictionary_release(indexed.dictionary);
}

size_t vector_count_values(const struct vector *vector, size_t first, size_t count)
{
    if (vector->count == vector->entries)
        return count;
    const uint8_t *levels = (const uint8_t *)vector->definition.data + first;
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        found += levels[i] == vector->max_definition;
    return found;
}

size_t vector_bytes_from(const struct vector *vector, size_t first)
{
    enum { SHORT = 32 }; /* up to here, a guess is as good as a sum */
    if (!vector->in_bytes || first == vector->count)
        return 0;
    if (!vector->dictionary)
        return vector->heap.size - vector_values(vector)[first].bytes.offset;
    if (vector->dictionary->longest <= SHORT)
        return (vector->count - first) * vector->dictionary->longest;
    const union value *values = vector_values(&vector->dictionary->values);
    size_t total = 0;
    for (size_t i = first; i < vector->count; i++)
        total += values[vector_indexes(vector)[i]].bytes.size;
    return total;
}

static void move_tail(struct buffer *from, size_t keep, struct buffer *to)
{
    if (from->size > keep) {
        buffer_append(to, from->data + keep, from->size - keep);
        from->size = keep;
    }
}

/* A long rest stays where it is, so that many small cuts do not each copy it. */
static void copy_front(struct vector *vector, size_t count, struct vector *front)
{
    struct vector rest = *vector;
    rest.values = front->values;
    rest.heap = front->heap;
    *front = (struct vector){.in_bytes = true,
                             .max_definition = front->max_definition,
                             .entries = front->entries,
                             .definition = front->definition,
                             .repetition = front->repetition};
    vector_copy_values(front, &rest, 0, count);
    rest.values.size = rest.count * sizeof(union value);
    memmove(rest.values.data, vector_values(&rest) + count, rest.values.size);
    *vector = rest;
}

static bool rest_is_longer(const struct vector *vector, size_t count)
{
    if (!vector->in_bytes || vector->dictionary || count == vector->count)
        return false;
    size_t rest = vector_bytes_from(vector, count);
    return rest > vector->heap.size - rest;
}

void vector_split(struct vector *vector, size_t entries, struct vector *front)
{
    *front = *vector;
    *vector = (struct vector){.in_bytes = front->in_bytes, .max_definition = front->max_definition};
    if (entries == front->entries)
        return;
    size_t count = vector_count_values(front, 0, entries), rest = front->count - count;
    vector->entries = front->entries - entries;
    front->entries = entries;
    move_tail(&front->definition, entries, &vector->definition);
    move_tail(&front->repetition, entries, &vector->repetition);
    if (rest_is_longer(front, count)) {
        vector->count = rest;
        copy_front(vector, count, front);
        return;
    }
    if (front->dictionary) {
        vector->dictionary = dictionary_retain(front->dictionary);
        vector->count = rest;
        move_tail(&front->values, count * sizeof(uint32_t), &vector->values);
    } else {
        vector_copy_values(vector, front, count, rest);
        front->heap.size -= vector_bytes_from(front, count);
        front->values.size = count * sizeof(union value);
    }
    front->count = count;
}

static size_t filter_values(struct vector *vector, const uint8_t *keep)
{
    size_t kept = 0, count = vector->count;
    uint32_t *indexes = vector_indexes(vector);
    union value *values = vector_values(vector);
    for (size_t i = 0; vector->dictionary && i < count; kept += keep[i++])
        indexes[kept] = indexes[i];
    for (size_t i = 0; !vector->dictionary && i < count; kept += keep[i++])
        values[kept] = values[i];
    return kept;
}

void vector_filter(struct vector *vector, const uint8_t *keep)
{
    char *definition = vector->definition.data, *repetition = vector->repetition.data;
    bool is_repeated = vector->repetition.size != 0;
    if (!is_repeated && vector->count == vector->entries) {
        vector->entries = vector->count = filter_values(vector, keep);
    } else {
        uint8_t *keep_value = xmalloc(vector->count + 1);
        size_t kept = 0, values = 0, row = 0;
        for (size_t i = 0; i < vector->entries; i++) {
            row += i && (!is_repeated || !repetition[i]);
            keep_value[values] = keep[row];
            values += (uint8_t)definition[i] == vector->max_definition;
            definition[kept] = definition[i];
            if (is_repeated)
                repetition[kept] = repetition[i];
            kept += keep[row];
        }
        vector->entries = kept;
        vector->count = filter_values(vector, keep_value);
        free(keep_value);
    }
    vector->definition.size = MIN(vector->definition.size, vector->entries);
    vector->repetition.size = MIN(vector->repetition.size, vector->entries);
    vector->values.size = vector->count * (vector->dictionary ? sizeof(uint32_t) : sizeof(union value));
}

size_t vector_memory(const struct vector *vector)
{
    return vector->definition.capacity + vector->repetition.capacity + vector->values.capacity +
           vector->heap.capacity;
}

void vector_clear(struct vector *vector)
{
    buffer_free(&vector->definition);
    buffer_free(&vector->repetition);
    buffer_free(&vector->values);
    buffer_free(&vector->heap);
    dictionary_release(vector->dictionary);
    vector->dictionary = NULL;
    vector->entries = vector->count = 0;
}
