#include "base/buffer.h"

#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>

void buffer_grow(struct buffer *buffer, size_t more)
{
    buffer->capacity = MAX(buffer->size + more, MAX(buffer->capacity + buffer->capacity / 2, (size_t)64));
    buffer->data = xrealloc(buffer->data, buffer->capacity);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int size = vasprintf(&text, format, args);
    va_end(args);
    buffer_append(buffer, allocated(size < 0 ? NULL : text), (size_t)size);
    free(text);
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
