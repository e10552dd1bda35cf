/* How other threads and signal handlers reach the interface thread. */
#pragma once

#include "core/base/error.h"

typedef struct QsMailbox QsMailbox;

QsMailbox *qs_mailbox_new(GError **error);

void qs_mailbox_free(QsMailbox *mailbox);

/* From any thread. deliver is called once, on the interface thread, in the order of posting. */
void qs_mailbox_post(QsMailbox *mailbox, void (*deliver)(void *message), void *message);
/* Makes the descriptor readable. Safe in a signal handler. */
void qs_mailbox_wake(const QsMailbox *mailbox);

int qs_mailbox_descriptor(const QsMailbox *mailbox);
void qs_mailbox_deliver(QsMailbox *mailbox);
