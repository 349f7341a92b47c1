#include "worker.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process.h"
#include "runner.h"
#include "server.h"
#include "signals.h"
#include "wire.h"

enum { LOAD_TIMEOUT_MS = 20000, ATTEMPTS = 2 };

struct worker {
    int connection;
    int lifeline; /* the kernel kills the worker when this closes */
    pid_t pid;
    /* Started for it. The launcher may have others that it must not wait for: `> >(tee log)`. */
    pid_t *children;
    size_t child_count;
};

static bool offer(struct worker *worker, char **arguments)
{
#ifdef O_PATH
    int directory = open(".", O_PATH | O_CLOEXEC);
#else
    int directory = open(".", O_RDONLY | O_CLOEXEC);
#endif
    int lifeline[2];
    make_pipe(lifeline);
    worker->lifeline = lifeline[1];
    mode_t mask = umask(077);
    umask(mask);

    struct message job = message_new("job");
    message_add_list(&job, arguments);
    message_add_list(&job, environ);
    message_add_number(&job, mask);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        message_add_fd(&job, fd);
    message_add_fd(&job, directory);
    message_add_fd(&job, lifeline[0]);
    bool sent = message_send(worker->connection, &job);
    close(directory);
    close(lifeline[0]);
    return sent;
}

/* A worker starts only once its "taken" is sent, which the shutdown makes fail from then on. */
static bool was_taken(struct worker *worker)
{
    struct message answer;
    if (poll(&(struct pollfd){worker->connection, POLLIN, 0}, 1, LOAD_TIMEOUT_MS) == 0)
        shutdown(worker->connection, SHUT_RD);
    if (!message_receive(worker->connection, &answer) || !message_is(&answer, "taken"))
        return false;
    worker->pid = field_number(answer.fields[1]);
    return worker->pid > 0;
}

static _Noreturn void become_pager(const struct message *request)
{
    /* The program may leave others running, so its end is told by one byte: its exit status. */
    int status = 0;
    pid_t program = fork();
    if (program == 0) {
        dup2(request->fds[0], STDIN_FILENO);
        char **argv = field_list(request->fields[1]);
        environ = field_list(request->fields[2]);
        execvp(argv[0], argv);
        say("cannot run %s: %s", argv[0], strerror(errno));
        _exit(STATUS_NOT_FOUND);
    }
    signal(SIGINT, SIG_IGN);
    signal(SIGQUIT, SIG_IGN);
    close(request->fds[0]);
    if (program < 0 || waitpid(program, &status, 0) < 0)
        _exit(1);
    char told = (char)(WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNALLED + WTERMSIG(status));
    _exit(write(request->fds[1], &told, 1) != 1);
}

static void spawn_for(struct worker *worker, struct message *request)
{
    signals_block();
    pid_t pid = fork(); /* on failure the worker sees its descriptors close */
    if (pid == 0) {
        close(worker->connection);
        close(worker->lifeline);
        signals_reset();
        if (message_is(request, "pager"))
            become_pager(request);
        _exit(run_for_parent(request->fds[0]));
    }
    signals_restore_mask();
    if (pid > 0) {
        worker->children = reallocate(worker->children, ++worker->child_count * sizeof pid);
        worker->children[worker->child_count - 1] = pid;
    }
    for (size_t i = 0; i < request->fd_count; i++)
        close(request->fds[i]);
    message_free(request);
}

static _Noreturn void leave(const struct worker *worker, int status, int by_signal)
{
    int child;
    bool interrupted = false;
    for (size_t i = 0; i < worker->child_count; i++)
        if (waitpid(worker->children[i], &child, 0) > 0)
            interrupted |= WIFEXITED(child) && WEXITSTATUS(child) == RUNNER_INTERRUPTED;
    if (interrupted && status == STATUS_SIGNALLED + SIGINT)
        signals_pass_on_interrupt();
    if (by_signal)
        signals_suffer(getpid(), by_signal);
    _exit(status);
}

static _Noreturn void attend(struct worker *worker)
{
    static const int forwarded[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2};
    struct pollfd sources[] = {
        {signals_watch(forwarded, COUNT(forwarded)), POLLIN, 0},
        {worker->connection, POLLIN, 0},
    };
    int fatal = 0;
    for (;;) {
        if (poll(sources, COUNT(sources), -1) < 0)
            continue;
        for (struct signal_event event; sources[0].revents && signals_next(&event);) {
            kill(worker->pid, event.number);
            fatal = event.number == SIGINT ? fatal : event.number;
        }
        if (!sources[1].revents)
            continue;
        struct message request;
        if (!message_receive(worker->connection, &request))
            break;
        if (message_is(&request, "exit"))
            leave(worker, field_number(request.fields[1]), 0);
        spawn_for(worker, &request);
    }
    if (!fatal)
        say("the worker process was killed. Nothing is lost: `deltabox status` shows what is left");
    leave(worker, STATUS_FAILED, fatal);
}

void try_worker(const char *python, const char *role, char **arguments)
{
    /* A server whose code has changed on disk leaves without a word, and the next one is fresh. */
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        struct worker worker = {.connection = server_connect(python, role)};
        if (worker.connection < 0)
            return;
        if (offer(&worker, arguments) && was_taken(&worker))
            attend(&worker);
        close(worker.connection);
        close(worker.lifeline);
    }
}
