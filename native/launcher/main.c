/* The `deltabox` command. It takes the quickest of three ways, all with the same result:
 * a plain `exec` in a live session, then a warm worker, then `python -m deltabox`.
 *
 * deltabox/client runs it too:
 *
 *   deltabox --internal-run                       run a command for the socket on stdin
 *   deltabox --internal-helper PYTHON ARGUMENTS   start a session's helper
 *   deltabox --internal-verb PYTHON               carry out the verb on stdin, for a helper
 *
 * Inside a session it only passes its arguments to that session's helper.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "inside.h"
#include "process.h"
#include "python.h"
#include "runner.h"
#include "server.h"
#include "shortcut.h"
#include "worker.h"

static bool is(const char *argument, const char *word)
{
    return argument && strcmp(argument, word) == 0;
}

static bool needs_own_process(char **arguments)
{
    /* These last for hours, or are there to look at the caller's own circumstances. */
    static const char *const verbs[] = {"serve", "mcp", "console", "doctor"};
    for (size_t i = 0; i < COUNT(verbs); i++)
        if (is(arguments[0], verbs[i]))
            return true;
    /* A worker gets no descriptors but the three streams, and has no controlling terminal. */
    for (char **word = arguments; *word && !is(*word, "--"); word++)
        if (strstr(*word, "/dev/fd/") || strstr(*word, "/proc/self/") ||
            strstr(*word, "/dev/tty") || is(*word, "--tool"))
            return true;
    return getenv("DELTABOX_FAULT") != NULL; /* a crash point must kill the caller's own child */
}

int main(int argc, char **argv)
{
    if (argc < 1)
        return STATUS_FAILED;
    char **arguments = argv + 1;
    fill_standard_streams();
    if (is(argv[1], "--internal-run"))
        return run_for_parent(dup(STDIN_FILENO));
    if (argc > 3 && is(argv[1], "--internal-helper")) {
        try_worker(argv[2], HELPER_SERVER, argv + 3);
        if (fork() != 0) /* the helper is to be nobody's child */
            return 0;
        exec_python(argv[2], "deltabox.helper.daemon", argv + 3);
    }
    if (argc == 3 && is(argv[1], "--internal-verb")) {
        char *inside[] = {argv[1], NULL};
        try_worker(argv[2], VERB_SERVER, inside);
        exec_python(argv[2], "deltabox", inside);
    }
    const char *inside = getenv("DELTABOX_INSIDE_DIR");
    if (inside && *inside)
        return run_inside(inside, arguments);
    try_shortcut(arguments);

    const char *python = find_python();
    if (!python && (inside = own_inside_directory())) /* the environment was emptied */
        return run_inside(inside, arguments);
    if (!python) {
        say("cannot find the Python that deltabox is installed in beside this program");
        say("link to the installed command instead of copying it, or run `python3 -m deltabox`");
        return STATUS_FAILED;
    }
    if (!needs_own_process(arguments)) {
        bool runs_command = is(argv[1], "run") || is(argv[1], "exec");
        if (runs_command)
            server_prepare(python, server_forks() ? HELPER_SERVER : VERB_SERVER);
        /* A command keeps its worker for as long as it runs, and only a fork is cheap to replace. */
        if (server_forks() || !runs_command)
            try_worker(python, VERB_SERVER, arguments);
    }
    exec_python(python, "deltabox", arguments);
}
