/* The two threads. One reads the kernel's requests, and answers each or passes it to Python. The
 * other carries Python's answers back, so that neither side ever waits for the other to read. */
#include "internal.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#define MESSAGE_BYTES (MAX_TRANSFER + 8192)
#define QUIET_MS 30
#define NO_ANSWER (FORWARD + 1)
#define APPENDING (UINT64_C(1) << 62) /* as in fuse/operations.py */
#define PROTOCOL_MINOR 33
#define HANDLE_KILLPRIV_V2 (1 << 28)

/* libfuse is told of this version, the last before splice, which a socket makes slow. */
#define PYTHON_MINOR 13
#define PYTHON_INIT_UNIQUE UINT64_MAX

/* ATOMIC_O_TRUNC is left out because opens send no request. WRITEBACK_CACHE is left out because a
 * completed write must outlive the helper. */
static int on_init(const struct request *r)
{
    const struct fuse_init_in *in = r->body;
    uint32_t needed =
        FUSE_DO_READDIRPLUS | FUSE_NO_OPEN_SUPPORT | FUSE_NO_OPENDIR_SUPPORT | FUSE_MAX_PAGES;
    uint32_t wanted = FUSE_ASYNC_READ | FUSE_BIG_WRITES | FUSE_PARALLEL_DIROPS |
                      FUSE_CACHE_SYMLINKS | HANDLE_KILLPRIV_V2;
    if (in->major != FUSE_KERNEL_VERSION || (in->flags & needed) != needed)
        return -EPROTO; /* each of them is older than openat2, which front_create has found */
    *(struct fuse_init_out *)r->answer = (struct fuse_init_out){
        .major = FUSE_KERNEL_VERSION,
        .minor = PROTOCOL_MINOR,
        .max_readahead = in->max_readahead,
        .flags = in->flags & (needed | wanted),
        .max_background = 32,
        .congestion_threshold = 24,
        .max_write = MAX_TRANSFER,
        .time_gran = 1,
        .max_pages = (uint16_t)(MAX_TRANSFER / sysconf(_SC_PAGESIZE)),
    };
    return sizeof(struct fuse_init_out);
}

static int greet_python(struct front *f)
{
    struct {
        struct fuse_in_header header;
        struct fuse_init_in in;
    } init = {
        {.len = sizeof init, .opcode = FUSE_INIT, .unique = PYTHON_INIT_UNIQUE},
        {.major = FUSE_KERNEL_VERSION,
         .minor = PYTHON_MINOR,
         .flags = FUSE_BIG_WRITES | FUSE_DO_READDIRPLUS},
    };
    return send(f->python_fd, &init, sizeof init, MSG_NOSIGNAL) < 0 ? errno : 0;
}

static int on_forget(struct front *f, const struct request *r)
{
    if (r->header->opcode == FUSE_FORGET) {
        front_count(f, r->header->nodeid,
                    -(int64_t)((const struct fuse_forget_in *)r->body)->nlookup);
        return NO_ANSWER;
    }
    const struct fuse_batch_forget_in *in = r->body;
    const struct fuse_forget_one *each = (const struct fuse_forget_one *)(in + 1);
    for (uint32_t i = 0; i < in->count; i++)
        front_count(f, each[i].nodeid, -(int64_t)each[i].nlookup);
    return NO_ANSWER;
}

static int (*const HANDLERS[])(struct front *, const struct request *) = {
    [FUSE_LOOKUP] = on_lookup,       [FUSE_GETATTR] = on_getattr,
    [FUSE_SETATTR] = on_setattr,     [FUSE_READLINK] = on_readlink,
    [FUSE_SYMLINK] = on_symlink,     [FUSE_MKNOD] = on_mknod,
    [FUSE_MKDIR] = on_mkdir,         [FUSE_UNLINK] = on_remove,
    [FUSE_RMDIR] = on_remove,        [FUSE_RENAME] = on_rename,
    [FUSE_RENAME2] = on_rename,      [FUSE_READ] = on_read,
    [FUSE_WRITE] = on_write,         [FUSE_GETXATTR] = on_getxattr,
    [FUSE_LISTXATTR] = on_listxattr, [FUSE_READDIRPLUS] = on_readdirplus,
    [FUSE_LINK] = on_link,
};

static int dispatch(struct front *f, struct request *r)
{
    uint32_t opcode = r->header->opcode;
    switch (opcode) {
    case FUSE_INIT:
        return on_init(r);
    case FUSE_FORGET:
    case FUSE_BATCH_FORGET:
        return on_forget(f, r);
    case FUSE_IOCTL:
        return -ENOTTY;
    case FUSE_STATFS:
        return on_statfs(f, r);
    case FUSE_COPY_FILE_RANGE:
        return on_copy_file_range(f, r);
    case FUSE_SETXATTR:
        return on_setxattr(r);
    case FUSE_FSYNC:
    case FUSE_FSYNCDIR:
    case FUSE_REMOVEXATTR:
        return FORWARD;
    }
    /* After one ENOSYS for OPEN, OPENDIR, CREATE or FLUSH, the kernel never sends it again. */
    if (opcode >= sizeof HANDLERS / sizeof *HANDLERS || !HANDLERS[opcode])
        return -ENOSYS;
    r->node = node_get(f, r->header->nodeid);
    return r->node && !node_is_orphan(f, r->node) ? HANDLERS[opcode](f, r) : FORWARD;
}

static void forward(struct front *f, struct fuse_in_header *header)
{
    switch (header->opcode) {
    case FUSE_READ:
    case FUSE_WRITE:
    case FUSE_FSYNC:
    case FUSE_READDIRPLUS:
    case FUSE_FSYNCDIR:
        /* pyfuse3 gives these handlers only the file handle, which each body starts with. */
        memcpy(header + 1, &header->nodeid, sizeof header->nodeid);
    }
    struct fuse_write_in *in = (void *)(header + 1);
    if (header->opcode == FUSE_WRITE && is_append(in))
        in->fh |= APPENDING;
    if (send(f->python_fd, header, header->len, MSG_NOSIGNAL) < 0) {
        struct fuse_out_header out = {sizeof out, -EIO, header->unique};
        (void)!write(f->fuse_fd, &out, sizeof out);
    }
}

static void serve(struct front *f, struct fuse_in_header *header, struct fuse_out_header *out)
{
    struct request request = {.header = header, .body = header + 1, .answer = out + 1};
    pthread_mutex_lock(&f->lock);
    int result = dispatch(f, &request);
    ++*(result == FORWARD ? &f->shared.forwarded : &f->shared.answered);
    pthread_mutex_unlock(&f->lock);
    if (result == FORWARD) {
        forward(f, header);
    } else if (result != NO_ANSWER) {
        *out = (struct fuse_out_header){(uint32_t)(sizeof *out + (result > 0 ? (size_t)result : 0)),
                                        result < 0 ? result : 0, header->unique};
        (void)!write(f->fuse_fd, out, out->len); /* it fails only if nobody waits any more */
    }
}

/* An idle session holds no project file open, and has nothing left for a diff to take in. */
static void sleep_until_a_request(struct front *f)
{
    struct pollfd fds[] = {{f->fuse_fd, POLLIN, 0}, {f->stop_fd, POLLIN, 0}};
    if (poll(fds, 2, QUIET_MS))
        return;
    pthread_mutex_lock(&f->lock);
    descriptor_close_all(f);
    if (f->shared.log_size)
        eventfd_write(f->quiet_fd, 1);
    pthread_mutex_unlock(&f->lock);
    poll(fds, 2, -1);
}

/* Returns false once the filesystem is unmounted or the front is stopping. */
static bool next_request(struct front *f, void *in, struct spinner *spinner)
{
    bool may_lack_spares = true;
    spinner_start(spinner);
    while (!atomic_load(&f->stopping)) {
        if (read(f->fuse_fd, in, MESSAGE_BYTES) >= (ssize_t)sizeof(struct fuse_in_header)) {
            spinner_stop(spinner);
            return true;
        }
        if (errno != EAGAIN && errno != EINTR && errno != ENOENT)
            break;
        if (!spinner_goes_on(spinner)) {
            sleep_until_a_request(f);
        } else if (may_lack_spares && spinner_is_in_a_pause(spinner)) {
            pthread_mutex_lock(&f->lock);
            may_lack_spares = data_make_spare(f);
            pthread_mutex_unlock(&f->lock);
        }
    }
    return false;
}

static void *serve_requests(void *argument)
{
    struct front *f = argument;
    void *in = allocate(NULL, MESSAGE_BYTES), *out = allocate(NULL, MESSAGE_BYTES);
    struct spinner spinner;
    spinner_init(&spinner);
    while (next_request(f, in, &spinner))
        serve(f, in, out);
    spinner_destroy(&spinner);
    pthread_mutex_lock(&f->lock);
    f->shared.ended = 1;
    pthread_mutex_unlock(&f->lock);
    eventfd_write(f->quiet_fd, 1);
    free(in);
    free(out);
    return NULL;
}

static void *carry_answers(void *argument)
{
    struct front *f = argument;
    struct fuse_out_header *answer = allocate(NULL, MESSAGE_BYTES);
    ssize_t size;
    while ((size = recv(f->python_fd, answer, MESSAGE_BYTES, 0)) > 0 ||
           (size < 0 && errno == EINTR)) {
        if (size > 0 && answer->unique != PYTHON_INIT_UNIQUE)
            (void)!write(f->fuse_fd, answer, (size_t)size);
    }
    free(answer);
    return NULL;
}

int front_start(struct front *f, int fuse_fd, int python_fd)
{
    f->fuse_fd = fuse_fd;
    f->python_fd = python_fd;
    if (fcntl(fuse_fd, F_SETFL, fcntl(fuse_fd, F_GETFL) | O_NONBLOCK))
        return errno;
    sigset_t all, former;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &former);
    int error = greet_python(f);
    if (!error && !(error = pthread_create(&f->answer_thread, NULL, carry_answers, f)) &&
        (error = pthread_create(&f->request_thread, NULL, serve_requests, f))) {
        shutdown(python_fd, SHUT_RDWR);
        pthread_join(f->answer_thread, NULL);
    }
    pthread_sigmask(SIG_SETMASK, &former, NULL);
    f->started = !error;
    return error;
}

void front_stop(struct front *f)
{
    if (!f->started)
        return;
    f->started = false;
    atomic_store(&f->stopping, true);
    eventfd_write(f->stop_fd, 1);
    shutdown(f->python_fd, SHUT_RDWR);
    pthread_join(f->request_thread, NULL);
    pthread_join(f->answer_thread, NULL);
    close(f->python_fd);
}
