#include "merge/keys.h"

#include "base/memory.h"

enum { HEAD_SIZE = sizeof(struct key_head), TILE_ROWS = 128 };

/* The key is followed by HEAD_SIZE bytes that may be read. */
static inline void add_padded(struct key_builder *builder, const char *key, size_t size)
{
    uint128 head = (uint128)__builtin_bswap64(load64(key)) << 64 | __builtin_bswap64(load64(key + 8));
    if (size < HEAD_SIZE)
        head &= ~(~(uint128)0 >> 8 * size);
    else if (size > HEAD_SIZE)
        buffer_append(&builder->tails, key + HEAD_SIZE, size - HEAD_SIZE);
    buffer_append(&builder->heads, &(struct key_head){(uint64_t)(head >> 64), (uint64_t)head}, HEAD_SIZE);
    buffer_append(&builder->tail_ends, &(uint32_t){(uint32_t)builder->tails.size}, sizeof(uint32_t));
    builder->count++;
}

void key_builder_add(struct key_builder *builder, struct span key)
{
    builder->scratch.size = 0;
    buffer_reserve(&builder->scratch, key.size + HEAD_SIZE);
    buffer_append(&builder->scratch, key.data, key.size);
    add_padded(builder, builder->scratch.data, key.size);
}

/* `value` counts the column's values so far. */
static inline void append_part(const struct key_column *column, const struct batch *batch, size_t row,
                               size_t *value, struct buffer *key)
{
    if (!column->type) {
        buffer_append(key, column->constant.data, column->constant.size);
    } else if (vector_has_value(&batch->vectors[column->vector], row)) {
        struct datum datum = vector_get(&batch->vectors[column->vector], (*value)++);
        key_append(column->ordering, column->type, &datum, key);
    } else {
        key_append(column->ordering, column->type, NULL, key);
    }
}

/* The size of every key, if all are integers with no NULL among them that fit a head; otherwise 0. */
static size_t fixed_size(const struct key_column *columns, size_t column_count, const struct batch *batch)
{
    size_t size = 0;
    for (const struct key_column *column = columns; column < columns + column_count; column++) {
        const struct vector *vector = column->type ? &batch->vectors[column->vector] : NULL;
        if (vector &&
            (vector->count < vector->entries || vector->in_bytes || !key_integer_size(column->ordering)))
            return 0;
        size += vector ? 1 + key_integer_size(column->ordering) : column->constant.size;
    }
    return size <= HEAD_SIZE ? size : 0;
}

static void add_integers(const struct key_column *column, const struct vector *vector, unsigned shift,
                         struct key_head *heads)
{
    const struct ordering ordering = *column->ordering;
    const union value *values = vector_values(vector->dictionary ? &vector->dictionary->values : vector);
    const uint32_t *indexes = vector->dictionary ? vector_indexes(vector) : NULL;
    const uint128 mark = (uint128)KEY_VALUE << 8 * key_integer_size(&ordering) << shift;
    /* Shifts of 128 bits are slow. A number lies in the high word, the low one, or both. */
    const unsigned up = shift % 64, down = 63 - up;
    for (size_t row = 0, count = vector->count; row < count; row++) {
        uint64_t number = key_integer(&ordering, values[indexes ? indexes[row] : row].number);
        heads[row].high |= (uint64_t)(mark >> 64) | (shift < 64 ? number >> 1 >> down : number << up);
        heads[row].low |= (uint64_t)mark | (shift < 64 ? number << up : 0);
    }
}

/* The usual case, a column at a time and with no bytes in between. */
static void add_fixed(struct key_builder *builder, const struct key_column *columns, size_t column_count,
                      const struct batch *batch)
{
    char constants[2 * HEAD_SIZE] = {0};
    for (size_t i = 0, at = 0; i < column_count; i++) {
        if (!columns[i].type)
            memcpy(constants + at, columns[i].constant.data, columns[i].constant.size);
        at += columns[i].type ? 1 + key_integer_size(columns[i].ordering) : columns[i].constant.size;
    }
    struct key_head *heads = (void *)(builder->heads.data + builder->heads.size);
    struct key_head shared = {__builtin_bswap64(load64(constants)), __builtin_bswap64(load64(constants + 8))};
    uint32_t *tail_ends = (void *)(builder->tail_ends.data + builder->tail_ends.size),
             tail_end = (uint32_t)builder->tails.size;
    for (size_t row = 0, rows = batch->rows; row < rows; row++) {
        heads[row] = shared;
        tail_ends[row] = tail_end;
    }
    for (size_t i = 0, at = 0; i < column_count; i++) {
        at += columns[i].type ? 1 + key_integer_size(columns[i].ordering) : columns[i].constant.size;
        if (columns[i].type)
            add_integers(&columns[i], &batch->vectors[columns[i].vector], 8 * (unsigned)(HEAD_SIZE - at),
                         heads);
    }
    builder->heads.size += batch->rows * HEAD_SIZE;
    builder->tail_ends.size += batch->rows * sizeof(uint32_t);
    builder->count += batch->rows;
}

/* A tile at a time, so that a key is not loaded while the stores of its parts are still under way. */
static void add_any(struct key_builder *builder, const struct key_column *columns, size_t column_count,
                    const struct batch *batch)
{
    struct buffer *scratch = &builder->scratch;
    size_t *values = xcalloc(column_count, sizeof *values), starts[TILE_ROWS + 1] = {0};
    for (size_t first = 0; first < batch->rows; first += TILE_ROWS) {
        size_t rows = MIN(batch->rows - first, (size_t)TILE_ROWS);
        scratch->size = 0;
        for (size_t row = 0; row < rows; starts[++row] = scratch->size) {
            for (size_t i = 0; i < column_count; i++)
                append_part(&columns[i], batch, first + row, &values[i], scratch);
        }
        buffer_reserve(scratch, HEAD_SIZE);
        for (size_t row = 0; row < rows; row++)
            add_padded(builder, scratch->data + starts[row], starts[row + 1] - starts[row]);
    }
    free(values);
}

void key_builder_add_batch(struct key_builder *builder, const struct key_column *columns, size_t column_count,
                           const struct batch *batch)
{
    buffer_reserve(&builder->heads, batch->rows * HEAD_SIZE);
    buffer_reserve(&builder->tail_ends, batch->rows * sizeof(uint32_t));
    (fixed_size(columns, column_count, batch) ? add_fixed : add_any)(builder, columns, column_count, batch);
}

struct keys key_builder_view(const struct key_builder *builder)
{
    return (struct keys){builder->count, (void *)builder->heads.data,
                         builder->tails.size ? (void *)builder->tail_ends.data : NULL, builder->tails.data};
}

void key_builder_free(struct key_builder *builder)
{
    buffer_free(&builder->heads);
    buffer_free(&builder->tail_ends);
    buffer_free(&builder->tails);
    buffer_free(&builder->scratch);
    builder->count = 0;
}

size_t keys_first_out_of_order(const struct keys *keys)
{
    for (size_t row = 1; row < keys->count; row++) {
        if (keys_compare(keys, row, keys, row - 1) < 0)
            return row;
    }
    return keys->count;
}
