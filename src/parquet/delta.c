#include "parquet/delta.h"

#include "base/memory.h"
#include "parquet/bits.h"

bool delta_open(struct delta *delta, struct span bytes)
{
    *delta = (struct delta){.in = thrift_of(bytes)};
    if (!bytes.size) /* a page of NULLs may have no head */
        return true;
    uint64_t block_size = thrift_varint(&delta->in), miniblocks = thrift_varint(&delta->in);
    uint64_t count = thrift_varint(&delta->in);
    delta->last = (uint64_t)thrift_zigzag(&delta->in);
    if (delta->in.failed || !block_size || block_size > INT32_MAX || !miniblocks || miniblocks > block_size ||
        block_size % (8 * miniblocks) || count > INT32_MAX)
        return false;
    delta->miniblocks = (uint32_t)miniblocks;
    delta->miniblock_size = (uint32_t)(block_size / miniblocks);
    delta->left = (uint32_t)count;
    return true;
}

static bool next_miniblock(struct delta *delta)
{
    struct thrift *in = &delta->in;
    if (!delta->widths_left) {
        delta->min_delta = (uint64_t)thrift_zigzag(in);
        delta->widths = thrift_take(in, delta->miniblocks).data;
        delta->widths_left = delta->miniblocks;
    }
    if (in->failed)
        return false;
    delta->widths_left--;
    delta->width = (uint8_t)*delta->widths++;
    delta->left_in_miniblock = MIN(delta->miniblock_size, delta->left);
    /* Some writers leave out the padding of the last one. */
    uint64_t size = MIN((uint64_t)delta->miniblock_size / 8 * delta->width, (uint64_t)(in->end - in->at));
    delta->packed = thrift_take(in, size).data;
    delta->bit = 0;
    return delta->width <= 64 && (uint64_t)delta->left_in_miniblock * delta->width <= 8 * size;
}

bool delta_read(struct delta *delta, size_t count, union value *out)
{
    if (count > delta->left)
        return false;
    if (count && !delta->has_begun) {
        delta->has_begun = true;
        delta->left--;
        count--;
        out++->number = (int64_t)delta->last;
    }
    for (uint32_t step; count; count -= step, out += step) {
        if (!delta->left_in_miniblock && !next_miniblock(delta))
            return false;
        step = (uint32_t)MIN(count, delta->left_in_miniblock);
        uint64_t last = delta->last, bit = delta->bit, min_delta = delta->min_delta;
        for (size_t i = 0; i < step; i++, bit += delta->width) {
            last += min_delta + bits_at(delta->packed, bit, delta->width);
            out[i].number = (int64_t)last;
        }
        delta->last = last;
        delta->bit = bit;
        delta->left -= step;
        delta->left_in_miniblock -= step;
    }
    return true;
}

bool delta_following(struct delta delta, struct span *following)
{
    for (delta.left -= delta.left > 0; delta.left; delta.left -= delta.left_in_miniblock) {
        if (!next_miniblock(&delta))
            return false;
    }
    *following = (struct span){delta.in.at, (size_t)(delta.in.end - delta.in.at)};
    return true;
}
