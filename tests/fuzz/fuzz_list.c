/* Any text is either a set or an error. */
#include "core/data/lines.h"
#include "core/data/listing.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *text = qs_text_decode((const char *)bytes, size, NULL);
    /* Without these, no line leads out of the list's folder or the working one. */
    g_autofree char *names = g_strdelimit(g_strdup(text ? text : ""), "/\\", '_');
    g_autoptr(QsListing) listing = g_new0(QsListing, 1);
    listing->files = g_ptr_array_new_with_free_func(qs_listed_free);
    listing->strays = g_ptr_array_new();
    bool added = qs_listing_add_text(listing, "absent/list.txt", names, &error);
    g_assert(added == !error);
    return 0;
}
