#include "app/interface/worker.h"

#include "app/interface/signals.h"

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#define YIELDING_NICENESS 5

struct QsWorker {
    QsMailbox *mailbox;
    bool yielding, has_thread;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    QsWorkItem *first, **end;
    bool stopping;
};

static void run(QsWorker *worker, QsWorkItem *job)
{
    job->run(job);
    qs_mailbox_post(worker->mailbox, job->finish, job);
}

/* NULL once it is stopping and none is left. */
static QsWorkItem *wait_for_job(QsWorker *worker)
{
    pthread_mutex_lock(&worker->lock);
    while (!worker->first && !worker->stopping)
        pthread_cond_wait(&worker->changed, &worker->lock);
    QsWorkItem *job = worker->first;
    worker->first = job ? job->next : NULL;
    if (!worker->first)
        worker->end = &worker->first;
    pthread_mutex_unlock(&worker->lock);
    return job;
}

static void *work(void *user)
{
    QsWorker *worker = user;
    /* On Linux, niceness belongs to the thread. */
    if (worker->yielding)
        setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, 0) + YIELDING_NICENESS);
    for (QsWorkItem *job; (job = wait_for_job(worker));)
        run(worker, job);
    return NULL;
}

QsWorker *qs_worker_new(QsMailbox *mailbox, bool yielding)
{
    QsWorker *worker = g_new(QsWorker, 1);
    *worker = (QsWorker){
        .mailbox = mailbox,
        .yielding = yielding,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .end = &worker->first,
    };
    /* The loop's thread must be the one to take these: on waking from Ctrl-Z it would otherwise
     * draw, and be stopped again, before it learnt of the signal that woke it to end. */
    sigset_t blocked, before;
    qs_signals_fill(&blocked);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    worker->has_thread = pthread_create(&worker->thread, NULL, work, worker) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return worker;
}

void qs_worker_add(QsWorker *worker, QsWorkItem *job)
{
    if (!worker->has_thread) {
        run(worker, job);
        return;
    }
    pthread_mutex_lock(&worker->lock);
    *worker->end = job;
    worker->end = &job->next;
    pthread_cond_signal(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
}

void qs_worker_stop(QsWorker *worker)
{
    pthread_mutex_lock(&worker->lock);
    worker->stopping = true;
    pthread_cond_signal(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
    if (worker->has_thread)
        pthread_join(worker->thread, NULL);
    worker->has_thread = false;
}

void qs_worker_free(QsWorker *worker)
{
    pthread_cond_destroy(&worker->changed);
    pthread_mutex_destroy(&worker->lock);
    g_free(worker);
}
