/* Keys that follow from a struct's fields. QS_EVERY_FIELD takes each field in the struct's order,
 * either bare, to leave it out, or inside QS_KEYED or QS_KEYED_BY. A field that is added to the
 * struct and is not listed is a compile error, so no cache can overlook it. */
#pragma once

#include "core/base/key.h"

#define QS_EVERY_FIELD(Type, ...)                                                                  \
    _Pragma("GCC diagnostic push")                                                                 \
        _Pragma("GCC diagnostic error \"-Wmissing-field-initializers\"")(void)(Type){__VA_ARGS__}; \
    _Pragma("GCC diagnostic pop")(void) 0

static inline void qs_key_add(QsKey *key, const void *bytes, size_t size)
{
    *key = qs_key_bytes(*key, bytes, size);
}

/* For a number, a flag or an enum. */
#define QS_KEYED(key, field) (qs_key_add(&(key), &(field), sizeof(field)), (field))
/* For a struct or a pointer: add(&key, field) mixes in what it holds. */
#define QS_KEYED_BY(add, key, field) (add(&(key), field), (field))
