/* Any text, read as COCO's boxes, YOLO's, transcripts or a vocabulary, is that or an error. */
#include "core/data/annotations.h"
#include "tests/fuzz/scratch_file.h"
#include "tests/fuzz/target.h"

static const QsDataset *one_image(void)
{
    static QsPort port = {"x", .type = QS_FLOAT32, .has_rank = true, .shape = {4, {1, 1, 4, 4}}};
    static const QsModel model = {.name = "model.onnx", .inputs = &port, .input_count = 1};
    static QsDataset *dataset;
    if (!dataset) {
        static const char image[] = "P5 2 1 255\nab";
        g_autofree char *path = scratch_file("a.pgm", image, sizeof image - 1);
        QsDatasetOptions options = {.preprocess = qs_preprocess_default(), .threads = 1};
        options.preprocess.resize = QS_RESIZE_CROP;
        dataset = qs_dataset_open(path, &model, &options, NULL);
    }
    return dataset;
}

static void check(QsAnnotations *read, GError **error)
{
    g_autoptr(QsAnnotations) annotations = read;
    g_assert(!annotations != !*error);
    g_clear_error(error);
    if (!annotations)
        return;
    const QsAnnotation *found = qs_annotations_find(annotations, one_image()->samples);
    g_assert(found->boxes || g_utf8_validate(found->text, -1, NULL));
    for (guint i = 0; found->boxes && i < found->boxes->len; i++) {
        const QsBox *box = &g_array_index(found->boxes, QsBox, i);
        g_assert(0 <= box->left && box->left < box->right && box->right <= 1);
        g_assert(0 <= box->top && box->top < box->bottom && box->bottom <= 1 && box->class >= 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const QsDataset *dataset = one_image();
    g_autofree char *text = scratch_file("a.txt", bytes, size);
    g_autofree char *json = scratch_file("a.json", bytes, size);
    GError *error = NULL;
    check(qs_annotations_of_coco(json, dataset, 2, QS_COCO_BY_COUNT, &error), &error);
    check(qs_annotations_of_yolo(scratch_folder, dataset, 2, &error), &error);
    check(qs_annotations_of_transcripts(text, dataset, &error), &error);
    for (int is_json = 0; is_json < 2; is_json++) {
        g_auto(GStrv) words = qs_vocabulary_read(is_json ? json : text, &error);
        g_assert(!words != !error);
        g_clear_error(&error);
    }
    return 0;
}
