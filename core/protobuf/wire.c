#include "core/protobuf/wire.h"

#include "core/base/limits.h"
#include "core/protobuf/onnx.pb-c.h"

/* A subgraph lies three messages below its parent, and a declared dimension five below that. */
#define MAX_DEPTH (3 * QS_MAX_NESTING + 8)

typedef struct {
    const uint8_t *at, *end;
} Cursor;

typedef struct {
    int64_t nodes, parts;
} WireCounts;

static bool read_varint(Cursor *cursor, uint64_t *number)
{
    *number = 0;
    for (int shift = 0; shift < 64 && cursor->at < cursor->end; shift += 7) {
        uint8_t byte = *cursor->at++;
        *number |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* Leaves the cursor at the field's contents, of which a varint has none. */
static bool read_length(Cursor *cursor, uint64_t wire_type, uint64_t *length)
{
    uint64_t ignored;
    *length = wire_type == PROTOBUF_C_WIRE_TYPE_64BIT   ? 8
              : wire_type == PROTOBUF_C_WIRE_TYPE_32BIT ? 4
                                                        : 0;
    if (wire_type == PROTOBUF_C_WIRE_TYPE_VARINT)
        return read_varint(cursor, &ignored);
    return wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED ? read_varint(cursor, length)
                                                             : *length > 0;
}

static QsWireState check_message(const ProtobufCMessageDescriptor *type, Cursor cursor, int depth,
                                 WireCounts *tally)
{
    if (depth > MAX_DEPTH)
        return QS_WIRE_TOO_DEEP;
    if (type == &onnx__node_proto__descriptor && ++tally->nodes > QS_MAX_NODES)
        return QS_WIRE_TOO_MANY_NODES;
    uint64_t seen = 0;
    while (cursor.at < cursor.end) {
        uint64_t tag, length;
        if (!read_varint(&cursor, &tag) || tag >> 3 == 0 || tag > UINT32_MAX ||
            !read_length(&cursor, tag & 7, &length))
            return cursor.at == cursor.end && depth == 0 ? QS_WIRE_CUT_SHORT : QS_WIRE_DAMAGED;
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(type, (unsigned)(tag >> 3));
        if (length > (uint64_t)(cursor.end - cursor.at))
            return depth == 0 ? QS_WIRE_CUT_SHORT : QS_WIRE_DAMAGED;
        if (++tally->parts > QS_MAX_FILE_FIELDS)
            return QS_WIRE_TOO_MANY_PARTS;
        Cursor contents = {cursor.at, cursor.at + length};
        cursor.at += length;
        if (!field || field->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        /* No writer repeats a single message, and merging the copies takes quadratic time. */
        uint64_t bit = UINT64_C(1) << (field - type->fields);
        if (field->label != PROTOBUF_C_LABEL_REPEATED && (seen & bit))
            return QS_WIRE_DAMAGED;
        seen |= bit;
        QsWireState state = check_message(field->descriptor, contents, depth + 1, tally);
        if (state != QS_WIRE_SOUND)
            return state;
    }
    return QS_WIRE_SOUND;
}

QsWireState qs_wire_check(const ProtobufCMessageDescriptor *type, const uint8_t *bytes, size_t size)
{
    return size == 0 ? QS_WIRE_SOUND
                     : check_message(type, (Cursor){bytes, bytes + size}, 0, &(WireCounts){0});
}
