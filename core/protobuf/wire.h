/* Looks over a serialized message before protobuf-c, which recurses and allocates without limit. */
#pragma once

#include "core/base/error.h"

#include <protobuf-c/protobuf-c.h>

typedef enum {
    QS_WIRE_SOUND,
    QS_WIRE_CUT_SHORT, /* its last field runs past the end */
    QS_WIRE_DAMAGED,
    QS_WIRE_TOO_DEEP,
    QS_WIRE_TOO_MANY_NODES,
    QS_WIRE_TOO_MANY_PARTS,
} QsWireState;

QsWireState qs_wire_check(const ProtobufCMessageDescriptor *type, const uint8_t *bytes,
                          size_t size);
