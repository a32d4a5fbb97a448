#include "codec/recode.h"

#include "base/memory.h"

#include <string.h>

#define BYTES(text) text, sizeof(text) - 1

static const struct signature {
    const char *bytes;
    size_t size;
    const char *what, *remedy;
    const char *family; /* an encoding whose name holds this reads such a file */
} SIGNATURES[] = {
    {BYTES(UTF8_MARK), "UTF-8 text", "leave out encoding=", "8"},
    {BYTES("\xff\xfe\0\0"), "UTF-32 text", "add ?encoding=UTF-32 or save it as UTF-8", "32"},
    {BYTES("\0\0\xfe\xff"), "UTF-32 text", "add ?encoding=UTF-32 or save it as UTF-8", "32"},
    {BYTES("\xff\xfe"), "UTF-16 text", "add ?encoding=UTF-16 or save it as UTF-8", "16"},
    {BYTES("\xfe\xff"), "UTF-16 text", "add ?encoding=UTF-16 or save it as UTF-8", "16"},
    {BYTES("\x1f\x8b\x08"), "gzip data", "give it a name that ends in .gz, once for each time it was packed",
     NULL},
    {BYTES("\x28\xb5\x2f\xfd"), "zstd data", "give it a name that ends in .zst", NULL},
    {BYTES("\xfd\x37zXZ\0"), "xz data", "give it a name that ends in .xz", NULL},
    {BYTES("BZh91AY&SY"), "bzip2 data", "give it a name that ends in .bz2", NULL},
    {BYTES("PK\x03\x04"), "a zip archive or a spreadsheet", "unpack it, or save it as CSV", NULL},
    {BYTES("PAR1\x15"), "Parquet", "add ?format=parquet", NULL},
};

static bool is_read_by(const struct signature *signature, const char *encoding)
{
    if (!encoding)
        return signature == SIGNATURES; /* the caller drops a UTF-8 mark */
    if (strncasecmp(encoding, "UCS", 3) == 0 || strncasecmp(encoding, "UNICODE", 7) == 0)
        return signature->family && signature != SIGNATURES;
    return signature->family && strncasecmp(encoding, "UTF", 3) == 0 && strstr(encoding, signature->family);
}

enum step signature_check(struct span start, const char *encoding, const char *location, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(SIGNATURES); i++) {
        const struct signature *signature = &SIGNATURES[i];
        if (memcmp(start.data, signature->bytes, MIN(start.size, signature->size)) != 0)
            continue;
        if (start.size < signature->size)
            return STEP_WAIT;
        if (is_read_by(signature, encoding))
            return STEP_DONE;
        error_set(err, STATUS_FAILED, "file %s holds %s: %s", location, signature->what, signature->remedy);
        return STEP_FAILED;
    }
    return STEP_DONE;
}
