/* A request's head, and the refusal that it may earn. */
#include "proto/head.h"
#include "proto/reply.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span text = {(const char *)data, size};
    struct head head;
    struct error err;
    struct buffer reply = {0};
    apr_pool_t *pool = pool_new();
    size_t end = head_size(text, 0);
    assert(end <= size);
    if (head_parse(&head, (struct span){text.data, end ? end : size}, pool, &err)) {
        assert(head.segment < head.segment_count && head.content_length <= BODY_LIMIT);
        assert(dialect_row_end(&head.dialect).size - 1 < CUSTOM_END_LIMIT);
    } else {
        reply_refusal(&reply, &err);
        assert(strncmp(strchr(buffer_text(&reply), '\n'), "\nContent-Type:", 14) == 0);
    }
    buffer_free(&reply);
    apr_pool_destroy(pool);
    return 0;
}
