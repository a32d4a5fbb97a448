/* Reads Thrift's compact protocol. After damage or the end of the bytes, `failed` stays set and every
 * call returns nothing, so a caller checks once, at its end. */
#pragma once

#include "column/type.h"

struct thrift {
    const char *at, *end;
    bool failed;
};

enum thrift_type {
    THRIFT_TRUE = 1,
    THRIFT_FALSE,
    THRIFT_BYTE,
    THRIFT_I16,
    THRIFT_I32,
    THRIFT_I64,
    THRIFT_DOUBLE,
    THRIFT_BINARY,
    THRIFT_LIST,
    THRIFT_SET,
    THRIFT_MAP,
    THRIFT_STRUCT,
    THRIFT_UUID,
};

/* Starts zeroed for each struct. */
struct member {
    int id;
    enum thrift_type type;
};

static inline struct thrift thrift_of(struct span bytes)
{
    return (struct thrift){bytes.data, bytes.size ? bytes.data + bytes.size : bytes.data, false};
}

/* Parquet's own encodings use these numbers too. */
uint64_t thrift_varint(struct thrift *in);
int64_t thrift_zigzag(struct thrift *in);
struct span thrift_take(struct thrift *in, uint64_t size);

/* False at the end of the struct. The caller then reads or skips the member's value. */
bool thrift_next(struct thrift *in, struct member *member);

int64_t thrift_integer(struct thrift *in, struct member member);
int32_t thrift_int32(struct thrift *in, struct member member);
bool thrift_boolean(struct thrift *in, struct member member);
struct span thrift_binary(struct thrift *in, struct member member);

/* Whether the member is a struct, whose own members come next. */
bool thrift_enter(struct thrift *in, struct member member);

/* Reads the head of a list of structs. There are no more of them than bytes. */
size_t thrift_structs(struct thrift *in);

/* Returns the bytes passed over. */
struct span thrift_skip(struct thrift *in, struct member member);
