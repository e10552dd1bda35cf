/* Opens one file of a source, and fits it to the inputs. */
#include "core/data/array_json.h"
#include "core/data/audio.h"
#include "core/data/raw.h"
#include "core/data/source.h"
#include "core/data/table.h"

#include <string.h>

static bool open_image(QsDatasetSource *source, QsSampleFile *file, const QsPreprocess *preprocess,
                       GError **error)
{
    if (source->port_count != 1)
        return qs_fail(error, QS_ERROR_INVALID,
                       "it is an image, but the model has %d inputs; save each sample with "
                       "numpy.savez(path, **inputs)",
                       source->port_count);
    if (!source->image.port &&
        !qs_image_input_init(&source->image, source->ports, preprocess, error))
        return false;
    file->fit.rows = 1;
    file->fit.partial = source->image.layout[0] == 'N' && qs_fit_batch(source->ports) > 1;
    return true;
}

/* port is the one input that the file feeds, or NULL if it must feed several. */
static GPtrArray *open_arrays(const QsListed *listed, const QsPort *port, int sample_rate,
                              GError **error)
{
    switch (listed->format) {
    case QS_FORMAT_NPY:
        return qs_arrays_of_npy(listed->path, error);
    case QS_FORMAT_NPZ:
        return qs_arrays_of_npz(listed->path, error);
    case QS_FORMAT_PROTO:
        return qs_arrays_of_protos(listed->path, error);
    case QS_FORMAT_SAFETENSORS:
        return qs_arrays_of_safetensors(listed->path, error);
    case QS_FORMAT_ENTRY:
        return g_ptr_array_ref(listed->arrays);
    case QS_FORMAT_RAW:
    case QS_FORMAT_AUDIO:
        if (port)
            return listed->format == QS_FORMAT_RAW
                       ? qs_arrays_of_raw(listed->path, port, error)
                       : qs_arrays_of_audio(listed->path, port, sample_rate, error);
        qs_error_set(error, QS_ERROR_INVALID,
                     "it feeds one input, but the model has several; give each input a subfolder "
                     "of its name, or list the files as NAME:=FILE NAME:=FILE");
        return NULL;
    case QS_FORMAT_IMAGE:
        qs_error_set(error, QS_ERROR_UNSUPPORTED,
                     "images are read only for a model with one input; save it as .npy");
        return NULL;
    default:
        qs_error_set(error, QS_ERROR_INVALID, "%s", listed->fault);
        return NULL;
    }
}

static bool add_part(GPtrArray *arrays, const QsListed *part, const QsPort *port, int sample_rate,
                     GError **error)
{
    g_autoptr(GPtrArray) own = open_arrays(part, port, sample_rate, error);
    if (!own)
        return false;
    QsArray *array = own->len == 1 ? own->pdata[0] : qs_arrays_find(own, port->name);
    guint index = 0;
    if (!g_ptr_array_find(own, array, &index))
        return qs_fail(error, QS_ERROR_INVALID, "it has no array of that name");
    g_free(array->name);
    array->name = g_strdup(port->name);
    g_ptr_array_add(arrays, g_ptr_array_steal_index(own, index));
    return true;
}

static GPtrArray *open_parts(const QsDatasetSource *source, const GPtrArray *parts, int sample_rate,
                             GError **error)
{
    g_autoptr(GPtrArray) arrays = qs_arrays_new();
    for (int input = 0; input < source->port_count; input++) {
        const QsPort *port = &source->ports[input];
        const QsListed *found = NULL;
        int count = 0;
        for (int index = 0; index < (int)parts->len; index++) {
            const QsListed *part = parts->pdata[index];
            if (*part->name ? strcmp(part->name, port->name) == 0
                            : index == input && (int)parts->len == source->port_count) {
                found = part;
                count++;
            }
        }
        if (count != 1) {
            qs_error_set(error, QS_ERROR_INVALID,
                         "it has %d files for input '%s', but needs one: of the same name in each "
                         "input's subfolder, or as %s:=FILE in a list",
                         count, port->name, port->name);
            return NULL;
        }
        if (!add_part(arrays, found, port, sample_rate, error)) {
            g_autofree char *shown = g_filename_display_name(found->path);
            g_prefix_error(error, "%s for input '%s': ", shown, port->name);
            return NULL;
        }
    }
    return g_steal_pointer(&arrays);
}

bool qs_source_open_file(QsDatasetSource *source, QsSampleFile *file,
                         const QsDatasetOptions *options, GPtrArray *notes, GError **error)
{
    const QsListed *listed = file->listed;
    file->stamp = qs_listed_stamp(listed);
    if (listed->format == QS_FORMAT_IMAGE && options->are_steps)
        return qs_fail(error, QS_ERROR_UNSUPPORTED,
                       "it is an image, but the model has state; save the steps as arrays");
    if (listed->format == QS_FORMAT_IMAGE)
        return open_image(source, file, &options->preprocess, error);
    if (listed->format == QS_FORMAT_TABLE)
        file->arrays = qs_arrays_of_table(listed->text, source->ports, source->port_count,
                                          &source->titles, notes, error);
    else if (listed->format == QS_FORMAT_PARTS)
        file->arrays = open_parts(source, listed->parts, options->sample_rate, error);
    else
        file->arrays = open_arrays(listed, source->port_count == 1 ? source->ports : NULL,
                                   options->sample_rate, error);
    bool alone = source->listing->files->len == 1;
    file->fit.arrays = g_new0(QsArray *, source->port_count);
    if (!file->arrays ||
        !qs_fit_arrays(source->ports, source->port_count, file->arrays,
                       (alone || options->are_steps) && !options->keep_batches, &file->fit, error))
        return false;
    for (int input = 0; input < source->port_count; input++)
        file->fit.arrays[input]->cache = &source->stacks[input];
    return true;
}
