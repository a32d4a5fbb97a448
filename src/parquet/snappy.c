#include "parquet/snappy.h"

#include "parquet/snappy_moves.h"
#include "parquet/snappy_wide.h"

enum { WINDOW = 1024 };

/* What the first byte says. */
struct snappy_tag {
    uint8_t length;
    uint8_t least; /* the distance from which plain moves will do; a literal's is 0 */
    uint16_t far;  /* the bits of the distance that it holds */
    uint32_t mask; /* for those that follow it */
};

#define LENGTH(byte) (((byte)&3) == COPY_1 ? 4 + ((byte) >> 2 & 7) : ((byte) >> 2) + 1)
#define FOLLOWING(byte) (((byte)&3) == COPY_4 ? 4 : (byte)&3)
#define LEAST(byte) (((byte)&3) == LITERAL ? LENGTH(byte) > SHORT_LITERAL : LENGTH(byte))
#define FAR(byte) (((byte)&3) == COPY_1 ? (byte) >> 5 << 8 : 0)
#define TAG(byte)                                                                                            \
    {                                                                                                        \
        LENGTH(byte), LEAST(byte), FAR(byte), (uint32_t)((UINT64_C(1) << 8 * FOLLOWING(byte)) - 1)           \
    }
#define TAGS_4(byte) TAG(byte), TAG((byte) + 1), TAG((byte) + 2), TAG((byte) + 3)
#define TAGS_16(byte) TAGS_4(byte), TAGS_4((byte) + 4), TAGS_4((byte) + 8), TAGS_4((byte) + 12)
#define TAGS_64(byte) TAGS_16(byte), TAGS_16((byte) + 16), TAGS_16((byte) + 32), TAGS_16((byte) + 48)

static const struct snappy_tag TAGS[256] = {TAGS_64(0), TAGS_64(64), TAGS_64(128), TAGS_64(192)};

/* Where each element starts depends on the one before, and that chain sets the pace. So the size of an
 * element is worked out beforehand for every byte, as though one started there, and a link is a single load.
 */
static void find_sizes(const char *packed, size_t count, uint8_t *sizes)
{
    typedef uint8_t bytes __attribute__((vector_size(MOVE)));
    for (size_t i = 0; i < count; i += MOVE) {
        bytes tags;
        memcpy(&tags, packed + i, MOVE);
        bytes kinds = tags & 3;
        bytes found =
            1 + kinds + ((bytes)(kinds == COPY_4) & 1) + ((bytes)(kinds == LITERAL) & ((tags >> 2) + 1));
        memcpy(sizes + i, &found, MOVE);
    }
}

/* Unpacks the elements that start in the next WINDOW bytes. */
static bool unpack_window(struct span *packed, char *out, size_t size, size_t *made_so_far)
{
    uint8_t sizes[WINDOW];
    const char *start = packed->data;
    size_t at = 0, made = *made_so_far, count = MIN(packed->size, (size_t)WINDOW);
    find_sizes(start, count, sizes);
    while (made < size && at < count) {
        const char *element = start + at;
        size_t byte = (unsigned char)*element, length = TAGS[byte].length;
        size_t distance = (load32(element + 1) & TAGS[byte].mask) | TAGS[byte].far;
        at += sizes[at];
        /* A branch on the kind would be mispredicted on every other element. */
        const char *from = (byte & 3) == LITERAL ? element + 1 : out + made - distance;
        if (__builtin_expect(distance >= TAGS[byte].least && distance <= made, 1)) {
            move(out + made, from);
            for (size_t done = MOVE; __builtin_expect(done < length, 0); done += MOVE)
                move(out + made + done, from + done);
        } else if ((byte & 3) != LITERAL) {
            if (!distance || distance > made || length > size - made)
                return false;
            repeat(out + made, distance, length);
        } else {
            size_t digits = length - SHORT_LITERAL;
            at -= length - digits;
            length = (load32(element + 1) & UINT32_MAX >> (32 - 8 * digits)) + (size_t)1;
            if (at + length > packed->size || length > size - made)
                return false;
            memcpy(out + made, start + at, length);
            at += length;
        }
        made += length;
    }
    if (at > packed->size)
        return false;
    *packed = (struct span){start + at, packed->size - at};
    *made_so_far = made;
    return true;
}

size_t snappy_unpack(struct span packed, char *out, size_t size)
{
    struct span rest = packed;
    size_t made = 0;
    while (made < size && rest.size) {
        snappy_unpack_usual(&rest, out, size, &made);
        if (!unpack_window(&rest, out, size, &made))
            return 0;
    }
    return made == size ? packed.size - rest.size : 0;
}
