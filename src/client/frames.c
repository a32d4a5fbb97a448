#include "client/frames.h"

#include "client/row_buffer.h"

#include <endian.h>

static struct span take(struct span *input, size_t most)
{
    struct span part = {input->data, MIN(input->size, most)};
    input->data += part.size;
    input->size -= part.size;
    return part;
}

static bool start_frame(struct frames *frames, struct error *err)
{
    uint32_t size;
    memcpy(&size, frames->head + 1, sizeof size);
    frames->missing = size = be32toh(size);
    switch (frames->head[0]) {
    case 'D': /* a row of the greatest length may have had its end added */
        return size <= ROW_LIMIT + CUSTOM_END_LIMIT ||
               failure(err, "the server sent a block of over 256 MiB");
    case 'E':
    case 'F':
    case 'L':
    case 'O':
        if (size <= MIB)
            return true;
        break;
    default:
        break;
    }
    return failure(err, "the reply is damaged: it breaks the gpfdist protocol");
}

enum frames_event frames_next(struct frames *frames, struct span *input, struct buffer *rows,
                              struct error *err)
{
    while (input->size) {
        if (frames->head_size < sizeof frames->head) {
            struct span part = take(input, sizeof frames->head - frames->head_size);
            memcpy(frames->head + frames->head_size, part.data, part.size);
            if ((frames->head_size += part.size) < sizeof frames->head)
                break;
            if (!start_frame(frames, err))
                return FRAMES_FAILED;
            if (frames->head[0] == 'D' && !frames->missing)
                return FRAMES_END;
        }
        unsigned char type = frames->head[0];
        struct span part = take(input, frames->missing);
        if (type == 'D' || type == 'E')
            buffer_append(type == 'D' ? rows : &frames->text, part.data, part.size);
        if ((frames->missing -= (uint32_t)part.size))
            break;
        frames->head_size = 0;
        if (type == 'D')
            return FRAMES_BLOCK;
        if (type == 'E') {
            error_set(err, STATUS_FAILED, "the server reports: %s", buffer_text(&frames->text));
            return FRAMES_FAILED;
        }
    }
    return FRAMES_NEED_MORE;
}
