#include "app/interface/mailbox.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

typedef struct {
    void (*deliver)(void *message);
    void *message;
} Delivery;

/* GLib's queue has no descriptor, and the interface waits in poll for keys and signals too. */
struct QsMailbox {
    int wakeup;
    GAsyncQueue *deliveries;
};

QsMailbox *qs_mailbox_new(GError **error)
{
    int wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wakeup < 0) {
        qs_error_set(error, QS_ERROR_IO, "cannot start the interface: %s", g_strerror(errno));
        return NULL;
    }
    QsMailbox *mailbox = g_new(QsMailbox, 1);
    *mailbox = (QsMailbox){.wakeup = wakeup, .deliveries = g_async_queue_new_full(g_free)};
    return mailbox;
}

void qs_mailbox_free(QsMailbox *mailbox)
{
    close(mailbox->wakeup);
    g_async_queue_unref(mailbox->deliveries);
    g_free(mailbox);
}

void qs_mailbox_post(QsMailbox *mailbox, void (*deliver)(void *message), void *message)
{
    Delivery delivery = {.deliver = deliver, .message = message};
    g_async_queue_push(mailbox->deliveries, g_memdup2(&delivery, sizeof delivery));
    qs_mailbox_wake(mailbox);
}

void qs_mailbox_wake(const QsMailbox *mailbox)
{
    eventfd_write(mailbox->wakeup, 1);
}

int qs_mailbox_descriptor(const QsMailbox *mailbox)
{
    return mailbox->wakeup;
}

void qs_mailbox_deliver(QsMailbox *mailbox)
{
    eventfd_t wakeups;
    eventfd_read(mailbox->wakeup, &wakeups);
    /* Only what is there now, so that a busy worker cannot keep the keys waiting. */
    for (int left = g_async_queue_length(mailbox->deliveries); left > 0; left--) {
        g_autofree Delivery *delivery = g_async_queue_pop(mailbox->deliveries);
        delivery->deliver(delivery->message);
    }
}
