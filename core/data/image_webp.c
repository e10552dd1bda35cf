#include "core/data/image.h"

#include <string.h>
#include <webp/decode.h>
#include <webp/demux.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(WebPDemuxer, WebPDemuxDelete)

QsTensor *qs_webp_decode(const uint8_t *bytes, size_t size, GError **error)
{
    g_autoptr(WebPDemuxer) chunks = WebPDemux(&(WebPData){bytes, size});
    int width = 0, height = 0;
    g_autoptr(QsTensor) image = NULL;
    if (chunks && WebPGetInfo(bytes, size, &width, &height) &&
        !(image = qs_image_new(QS_UINT8, height, width, 3, error)))
        return NULL;
    if (!image || !WebPDecodeRGBInto(bytes, size, image->data, qs_tensor_bytes(image), 3 * width)) {
        qs_error_set(error, QS_ERROR_INVALID, "the WebP is damaged, cut short or animated");
        return NULL;
    }
    WebPChunkIterator exif;
    if (!WebPDemuxGetChunk(chunks, "EXIF", 1, &exif))
        return g_steal_pointer(&image);
    /* Some writers keep the prefix that the block has in a JPEG. */
    size_t prefix = exif.chunk.size > 6 && memcmp(exif.chunk.bytes, "Exif\0", 6) == 0 ? 6 : 0;
    QsTensor *upright =
        qs_image_upright(image, exif.chunk.bytes + prefix, exif.chunk.size - prefix, error);
    WebPDemuxReleaseChunkIterator(&exif);
    return upright;
}
