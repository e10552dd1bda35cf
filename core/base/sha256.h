/* SHA-256 of whole models, which every start waits for. OpenSSL's uses the CPU's instructions for
 * it, and measured five times as fast as GLib's on a Xeon with SHA-NI. */
#pragma once

#include <glib.h>

typedef struct evp_md_ctx_st QsSha256;

QsSha256 *qs_sha256_new(void);
void qs_sha256_free(QsSha256 *digest);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QsSha256, qs_sha256_free)

void qs_sha256_add(QsSha256 *digest, const void *bytes, size_t size);
/* Nothing more can be added afterwards. */
void qs_sha256_finish(QsSha256 *digest, char hex[65]);
