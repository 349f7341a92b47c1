#include "runner.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "job.h"
#include "process.h"

enum { RUN_MODE = 1, RUN_TIMEOUT_MS };
enum { FD_HELPER = 3, RUN_FD_COUNT }; /* after the command's three streams */

int run_for_parent(int parent)
{
    struct message run, grant;
    fcntl(parent, F_SETFD, FD_CLOEXEC);
    if (!message_receive(parent, &run) || run.fd_count != RUN_FD_COUNT ||
        !message_receive(parent, &grant))
        return STATUS_FAILED;
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        dup2(run.fds[fd], fd);
        close(run.fds[fd]);
    }

    const char *mode = run.fields[RUN_MODE].bytes;
    struct job_request request = {
        .grant = &grant,
        .helper = run.fds[FD_HELPER],
        .parent = parent,
        .timeout_ms = field_number(run.fields[RUN_TIMEOUT_MS]),
        .foreground = strcmp(mode, "foreground") == 0,
        .detached = strcmp(mode, "detached") == 0,
    };
    if (request.detached) {
        pid_t pid = fork();
        if (pid != 0)
            return pid > 0 ? RUNNER_DONE : STATUS_FAILED;
    }
    if (!request.foreground)
        setsid();
    if (chdir("/") < 0) /* or it would keep the caller's filesystem busy */
        return STATUS_FAILED;

    struct outcome outcome = run_job(&request);
    struct message reply = message_new("outcome");
    message_add_number(&reply, outcome.status);
    message_add_number(&reply, outcome.wait_status);
    message_add_number(&reply, outcome.ending);
    message_add_number(&reply, outcome.interrupted);
    message_add(&reply, outcome.failure ? outcome.failure : "");
    message_add_list(&reply, outcome.denials);
    message_send(parent, &reply);
    return outcome.interrupted ? RUNNER_INTERRUPTED : RUNNER_DONE;
}
