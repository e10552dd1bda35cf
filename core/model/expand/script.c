/* Turns an expansion's text into nodes. The text is ours, so a slip in it is an assertion. */
#include "core/model/expand/script.h"

#define USUAL_OPSET 17

typedef struct {
    QsScript *script;
    const char *at;
} Parser;

int qs_script_value(const QsScript *script, const char *name)
{
    return GPOINTER_TO_INT(g_hash_table_lookup(script->bindings, name)) - 1;
}

void qs_script_bind(QsScript *script, const char *name, int value)
{
    g_hash_table_insert(script->bindings, g_strdup(name), GINT_TO_POINTER(value + 1));
}

static char *claim(const QsScript *script, GHashTable *names, const char *suffix)
{
    g_autofree char *wanted = g_strconcat(script->node.name, "/", suffix, NULL);
    return qs_names_claim(names, wanted);
}

static int add_value(QsScript *script, const char *name, QsTensor *constant)
{
    int value = qs_graph_add_value(script->graph);
    script->graph->values[value] = (QsValue){
        .name = claim(script, script->names->values, name),
        .type = constant ? constant->type : QS_TYPE_UNKNOWN,
        .constant = constant,
    };
    return value;
}

void qs_script_bind_tensor(QsScript *script, const char *name, QsTensor *tensor)
{
    qs_script_bind(script, name, add_value(script, name, tensor));
}

void qs_script_bind_float(QsScript *script, const char *name, float number)
{
    qs_script_bind_tensor(script, name,
                          qs_tensor_from_data(QS_FLOAT32, &(QsShape){0}, &number, NULL));
}

bool qs_script_has(const QsScript *script, const char *name)
{
    return qs_script_value(script, name) != QS_NONE;
}

QsType qs_script_type(const QsScript *script, const char *name)
{
    int value = qs_script_value(script, name);
    return value == QS_NONE ? QS_TYPE_UNKNOWN : script->graph->values[value].type;
}

const QsTensor *qs_script_constant(const QsScript *script, const char *name)
{
    int value = qs_script_value(script, name);
    return value == QS_NONE ? NULL : script->graph->values[value].constant;
}

int qs_script_rank(const QsScript *script, const char *name)
{
    const QsTensor *constant = qs_script_constant(script, name);
    if (constant)
        return constant->shape.rank;
    int value = qs_script_value(script, name);
    return value == QS_NONE || value >= script->ranked_count ? QS_NONE : script->ranks[value];
}

bool qs_script_wants(const QsScript *script, int output)
{
    return output < script->node.output_count && script->node.outputs[output] != QS_NONE;
}

bool qs_script_require(QsScript *script, bool condition, const char *format, ...)
{
    if (!condition && !script->error) {
        va_list arguments;
        va_start(arguments, format);
        g_autofree char *text = g_strdup_vprintf(format, arguments);
        va_end(arguments);
        qs_error_set(&script->error, QS_ERROR_UNSUPPORTED, "%s", text);
    }
    return !script->error;
}

int qs_script_count(QsScript *script, const char *attribute, int fallback)
{
    int64_t count = qs_node_int(&script->node, attribute, fallback);
    return qs_script_require(script, count > 0 && count <= INT_MAX,
                             "%s must be given as a positive number", attribute)
               ? (int)count
               : 1;
}

void qs_script_forbid(QsScript *script, const char *attribute)
{
    qs_script_require(script, qs_node_int(&script->node, attribute, 0) == 0, "%s is not supported",
                      attribute);
}

static bool accept(Parser *parser, char mark)
{
    parser->at += strspn(parser->at, " ");
    bool found = *parser->at == mark;
    parser->at += found;
    return found;
}

static void expect(Parser *parser, char mark)
{
    if (!accept(parser, mark))
        g_error("expected '%c' in an expansion, at: %s", mark, parser->at);
}

/* A name, an operator or a number; empty before any other mark. */
static char *read_word(Parser *parser)
{
    parser->at += strspn(parser->at, " ");
    const char *start = parser->at;
    parser->at += strcspn(start, " ,;=()[]'@");
    return g_strndup(start, parser->at - start);
}

static bool is_number(const char *word)
{
    return g_ascii_isdigit(*word) || *word == '-';
}

static bool is_float(const char *word)
{
    return strpbrk(word, ".f") != NULL;
}

/* After the opening bracket. */
static GArray *read_list(Parser *parser)
{
    GArray *list = g_array_new(false, false, sizeof(int64_t));
    while (!accept(parser, ']')) {
        g_autofree char *word = read_word(parser);
        g_assert(is_number(word));
        int64_t number = g_ascii_strtoll(word, NULL, 10);
        g_array_append_val(list, number);
        accept(parser, ',');
    }
    return list;
}

static void copy_attribute(QsNode *node, const QsAttribute *given)
{
    QsAttribute *copy = qs_node_add_attribute(node, given->name, given->type, given->count);
    copy->tensor = qs_tensor_ref(given->tensor);
    copy->block = given->block;
    for (int i = 0; i < given->count; i++) {
        if (given->floats)
            copy->floats[i] = given->floats[i];
        if (given->ints)
            copy->ints[i] = given->ints[i];
        if (given->strings)
            copy->strings[i] = g_strdup(given->strings[i]);
    }
}

static void copy_attributes(Parser *parser, QsNode *node)
{
    g_autofree char *name = read_word(parser);
    const QsNode *fused = &parser->script->node;
    for (int i = 0; i < fused->attribute_count; i++)
        if (!*name || g_str_equal(name, fused->attributes[i].name))
            copy_attribute(node, &fused->attributes[i]);
}

static void read_attribute(Parser *parser, QsNode *node, const char *name)
{
    if (accept(parser, '[')) {
        g_autoptr(GArray) list = read_list(parser);
        copy_attribute(node, &(QsAttribute){.name = (char *)name,
                                            .type = QS_ATTRIBUTE_INTS,
                                            .count = (int)list->len,
                                            .ints = (int64_t *)list->data});
        return;
    }
    if (accept(parser, '\'')) {
        qs_node_add_attribute(node, name, QS_ATTRIBUTE_STRING, 1)->strings[0] = read_word(parser);
        expect(parser, '\'');
        return;
    }
    g_autofree char *word = read_word(parser);
    if (is_number(word) && !is_float(word))
        qs_node_add_attribute(node, name, QS_ATTRIBUTE_INT, 1)->ints[0] =
            g_ascii_strtoll(word, NULL, 10);
    else
        qs_node_add_attribute(node, name, QS_ATTRIBUTE_FLOAT, 1)->floats[0] =
            (float)(is_number(word)
                        ? g_ascii_strtod(word, NULL)
                        : qs_tensor_float_at(qs_script_constant(parser->script, word), 0));
}

static int read_operand(Parser *parser, const char *word);

static void read_arguments(Parser *parser, QsNode *node)
{
    g_autoptr(GArray) inputs = g_array_new(false, false, sizeof(int));
    for (; !accept(parser, ')'); accept(parser, ',')) {
        if (accept(parser, '@')) {
            copy_attributes(parser, node);
            continue;
        }
        g_autofree char *word = read_word(parser);
        if (accept(parser, '=')) {
            read_attribute(parser, node, word);
            continue;
        }
        int value = read_operand(parser, word);
        g_array_append_val(inputs, value);
        if (value != QS_NONE)
            node->input_count = (int)inputs->len;
    }
    node->inputs = g_array_steal(inputs, NULL);
}

/* After the opening parenthesis. The node has a new value for each of the names in results. */
static QsNode *read_call(Parser *parser, const char *op, const char *const *results, bool is_main)
{
    QsScript *script = parser->script;
    bool is_microsoft = g_str_has_prefix(op, "ms.");
    op += is_microsoft ? strlen("ms.") : 0;
    const char *opset = strchr(op, '-');
    QsNode node = {
        .op_type = g_strndup(op, strcspn(op, "-")),
        .domain = g_strdup(is_microsoft ? QS_MICROSOFT : ""),
        .opset = opset          ? (int)g_ascii_strtoll(opset + 1, NULL, 10)
                 : is_microsoft ? 1
                                : USUAL_OPSET,
        .output_count = (int)g_strv_length((char **)results),
        .has_origin = true,
        .origin = script->origin,
    };
    node.op = qs_op_find(node.domain, node.op_type);
    read_arguments(parser, &node);
    node.name =
        is_main ? g_strdup(script->node.name) : claim(script, script->names->nodes, results[0]);
    node.sources = g_strdupv((char *[]){node.name, NULL});
    node.outputs = g_new(int, node.output_count);
    for (int i = 0; i < node.output_count; i++)
        node.outputs[i] = add_value(script, results[i], NULL);
    int index = qs_graph_add_node(script->graph);
    script->graph->nodes[index] = node;
    return &script->graph->nodes[index];
}

static int add_literal(QsScript *script, QsType type, const QsShape *shape, const void *data)
{
    return add_value(script, "constant", qs_tensor_from_data(type, shape, data, NULL));
}

/* The operand that starts with this word. */
static int read_operand(Parser *parser, const char *word)
{
    QsScript *script = parser->script;
    if (accept(parser, '(')) {
        g_autofree char *op_type = g_strndup(word, strcspn(word, "-"));
        return read_call(parser, word, QS_OPS(op_type), false)->outputs[0];
    }
    if (!*word) {
        expect(parser, '[');
        g_autoptr(GArray) list = read_list(parser);
        return add_literal(script, QS_INT64, &(QsShape){1, {list->len}}, list->data);
    }
    if (!is_number(word))
        return qs_script_value(script, word);
    if (is_float(word))
        return add_literal(script, QS_FLOAT32, &(QsShape){0},
                           &(float){(float)g_ascii_strtod(word, NULL)});
    return add_literal(script, QS_INT64, &(QsShape){0},
                       &(int64_t){g_ascii_strtoll(word, NULL, 10)});
}

static void read_statement(Parser *parser)
{
    bool is_main = accept(parser, '*');
    g_autoptr(GPtrArray) list = g_ptr_array_new_with_free_func(g_free);
    do
        g_ptr_array_add(list, read_word(parser));
    while (accept(parser, ','));
    g_ptr_array_add(list, NULL);
    const char *const *results = (const char *const *)list->pdata;
    expect(parser, '=');
    g_autofree char *word = read_word(parser);
    if (accept(parser, '(')) {
        const QsNode *node = read_call(parser, word, results, is_main);
        for (int i = 0; i < node->output_count; i++)
            qs_script_bind(parser->script, results[i], node->outputs[i]);
    } else {
        qs_script_bind(parser->script, results[0], read_operand(parser, word));
    }
    expect(parser, ';');
}

void qs_script(QsScript *script, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    for (Parser parser = {script, text}; !script->error && *parser.at;)
        read_statement(&parser);
}
