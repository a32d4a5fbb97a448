#include "parquet/thrift.h"

enum { DEPTH_LIMIT = 32 };

static bool require(struct thrift *in, bool condition)
{
    if (!condition) {
        in->failed = true;
        in->at = in->end;
    }
    return !in->failed;
}

static unsigned next_byte(struct thrift *in)
{
    return require(in, in->at < in->end) ? (unsigned char)*in->at++ : 0;
}

uint64_t thrift_varint(struct thrift *in)
{
    uint64_t number = 0;
    for (unsigned shift = 0; require(in, shift < 64); shift += 7) {
        uint64_t byte = next_byte(in);
        number |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return in->failed ? 0 : number;
}

int64_t thrift_zigzag(struct thrift *in)
{
    uint64_t number = thrift_varint(in);
    return (int64_t)(number >> 1 ^ (0 - (number & 1)));
}

struct span thrift_take(struct thrift *in, uint64_t size)
{
    if (!require(in, size <= (uint64_t)(in->end - in->at)))
        return (struct span){"", 0};
    in->at += size;
    return (struct span){in->at - size, size};
}

bool thrift_next(struct thrift *in, struct member *member)
{
    unsigned byte = next_byte(in);
    if (!(byte & 15))
        return false;
    member->type = byte & 15;
    member->id = (int16_t)(byte >> 4 ? member->id + (int)(byte >> 4) : thrift_zigzag(in));
    return !in->failed;
}

int64_t thrift_integer(struct thrift *in, struct member member)
{
    if (member.type == THRIFT_BYTE)
        return (int8_t)next_byte(in);
    require(in, member.type >= THRIFT_I16 && member.type <= THRIFT_I64);
    return thrift_zigzag(in);
}

int32_t thrift_int32(struct thrift *in, struct member member)
{
    int64_t number = thrift_integer(in, member);
    return require(in, number == (int32_t)number) ? (int32_t)number : 0;
}

bool thrift_boolean(struct thrift *in, struct member member)
{
    return require(in, member.type <= THRIFT_FALSE) && member.type == THRIFT_TRUE;
}

struct span thrift_binary(struct thrift *in, struct member member)
{
    require(in, member.type == THRIFT_BINARY);
    return thrift_take(in, thrift_varint(in));
}

bool thrift_enter(struct thrift *in, struct member member)
{
    return require(in, member.type == THRIFT_STRUCT);
}

static size_t list_head(struct thrift *in, enum thrift_type *type)
{
    unsigned byte = next_byte(in);
    uint64_t count = byte >> 4 == 15 ? thrift_varint(in) : byte >> 4;
    *type = byte & 15;
    return require(in, count <= (uint64_t)(in->end - in->at)) ? count : 0;
}

size_t thrift_structs(struct thrift *in)
{
    enum thrift_type type;
    size_t count = list_head(in, &type);
    return require(in, !count || type == THRIFT_STRUCT) ? count : 0;
}

static void skip(struct thrift *in, enum thrift_type type, int depth);

/* In a list or map a boolean takes a byte; in a struct it is part of the member's head. */
static void skip_item(struct thrift *in, enum thrift_type type, int depth)
{
    skip(in, type == THRIFT_TRUE || type == THRIFT_FALSE ? THRIFT_BYTE : type, depth);
}

static void skip_container(struct thrift *in, enum thrift_type type, int depth)
{
    if (type == THRIFT_STRUCT) {
        for (struct member member = {0}; thrift_next(in, &member);)
            skip(in, member.type, depth);
    } else if (type == THRIFT_MAP) {
        uint64_t count = thrift_varint(in);
        for (unsigned types = count ? next_byte(in) : 0; count && !in->failed; count--) {
            skip_item(in, types >> 4, depth);
            skip_item(in, types & 15, depth);
        }
    } else {
        for (size_t count = list_head(in, &type); count && !in->failed; count--)
            skip_item(in, type, depth);
    }
}

static void skip(struct thrift *in, enum thrift_type type, int depth)
{
    if (type >= THRIFT_I16 && type <= THRIFT_I64)
        thrift_varint(in);
    else if (type == THRIFT_BINARY)
        thrift_take(in, thrift_varint(in));
    else if (type == THRIFT_BYTE || type == THRIFT_DOUBLE || type == THRIFT_UUID)
        thrift_take(in, type == THRIFT_BYTE ? 1 : type == THRIFT_DOUBLE ? 8 : 16);
    else if (type >= THRIFT_LIST && type <= THRIFT_STRUCT && depth < DEPTH_LIMIT)
        skip_container(in, type, depth + 1);
    else
        require(in, type == THRIFT_TRUE || type == THRIFT_FALSE);
}

struct span thrift_skip(struct thrift *in, struct member member)
{
    const char *start = in->at;
    skip(in, member.type, 0);
    return (struct span){start, (size_t)(in->at - start)};
}
