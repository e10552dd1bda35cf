/* A thread that runs jobs one after another, and hands each back to the interface thread. */
#pragma once

#include "app/interface/mailbox.h"

typedef struct QsWorker QsWorker;

/* The first member of a job's own struct. */
typedef struct QsWorkItem {
    void (*run)(void *job);    /* on the worker */
    void (*finish)(void *job); /* then on the interface thread; it frees the job */
    struct QsWorkItem *next;
} QsWorkItem;

/* A yielding worker, and every thread that it starts, gives way to the interface thread. */
QsWorker *qs_worker_new(QsMailbox *mailbox, bool yielding);
void qs_worker_add(QsWorker *worker, QsWorkItem *job);
/* Waits for the jobs so far. Any added later run on the caller's thread. */
void qs_worker_stop(QsWorker *worker);
void qs_worker_free(QsWorker *worker);
