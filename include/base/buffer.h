/* A growing run of bytes. All zeros is an empty buffer. One thread at a time. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <string.h>

struct buffer {
    char *data; /* from malloc; whoever takes it must zero the buffer */
    size_t size, capacity;
};

void buffer_grow(struct buffer *buffer, size_t more);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_free(struct buffer *buffer);

/* Returns room for `more` bytes at the end. The caller adds what it wrote to size. */
static inline char *buffer_reserve(struct buffer *buffer, size_t more)
{
    if (!buffer->data || buffer->capacity - buffer->size < more)
        buffer_grow(buffer, more);
    return buffer->data + buffer->size;
}

static inline void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    if (size)
        memcpy(buffer_reserve(buffer, size), data, size);
    buffer->size += size;
}

/* The contents as a C string, valid until the buffer next changes. */
static inline char *buffer_text(struct buffer *buffer)
{
    *buffer_reserve(buffer, 1) = '\0';
    return buffer->data;
}
