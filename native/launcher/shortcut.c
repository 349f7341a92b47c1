#include "shortcut.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "job.h"
#include "process.h"
#include "signals.h"
#include "state.h"

enum { MAX_ASSIGNMENTS = 32 };

#define DIGITS "0123456789"
#define NAME_START "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"

struct plain_exec {
    const char *session, *project;
    int64_t timeout_ms;
    char *assignments[MAX_ASSIGNMENTS + 1];
    char **argv;
};

static bool equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

/* A whole number and one unit; 0 for any other form. */
static int64_t parse_duration(const char *text)
{
    static const struct {
        const char *name;
        int64_t ms;
    } units[] = {{"", 1000}, {"ms", 1}, {"s", 1000}, {"m", 60000}, {"h", 3600000}};
    size_t digits = strspn(text, DIGITS);
    for (size_t i = 0; i < COUNT(units) && digits <= 6; i++)
        if (equal(text + digits, units[i].name))
            return atoi(text) * units[i].ms;
    return 0;
}

static bool is_assignment(const char *text)
{
    return strspn(text, NAME_START) > 0 && text[strspn(text, NAME_START DIGITS)] == '=';
}

static bool is_session_name(const char *text)
{
    return strspn(text, NAME_START DIGITS) > 0 && !text[strspn(text, NAME_START DIGITS ".-")];
}

static bool parse(char **arguments, struct plain_exec *exec)
{
    size_t assignments = 0;
    if (!*arguments)
        return false;
    /* On a terminal, `run` goes on to say what is pending. */
    bool is_exec = equal(*arguments, "exec");
    if (!is_exec && (!equal(*arguments, "run") || isatty(STDERR_FILENO)))
        return false;
    for (arguments++; arguments[0] && arguments[1] && !equal(*arguments, "--"); arguments++) {
        const char *word = *arguments;
        if (is_exec && word[0] != '-' && !exec->session)
            exec->session = word;
        else if (equal(word, "-s") && !exec->session)
            exec->session = *++arguments;
        else if (equal(word, "--project"))
            exec->project = *++arguments;
        else if (equal(word, "--timeout") && (exec->timeout_ms = parse_duration(arguments[1])))
            arguments++;
        else if (equal(word, "--env") && is_assignment(arguments[1]) &&
                 assignments < MAX_ASSIGNMENTS)
            exec->assignments[assignments++] = *++arguments;
        else
            return false;
    }
    if (!arguments[0] || !arguments[1])
        return false;
    exec->argv = arguments + 1;
    if (!exec->session)
        exec->session = getenv("DELTABOX_SESSION");
    /* `default` may have to end with its command, which takes a look at what is pending. */
    return exec->session && is_session_name(exec->session) && !equal(exec->session, "default");
}

/* The nearest directory with a `.git`, else the working directory. If Python would not count that
 * `.git`, no session has this root, and the shortcut finds no helper. */
static char *find_project(const char *directory)
{
    char *path = format("%s/.git", directory);
    for (size_t length = strlen(directory); length > 1;) {
        struct stat status;
        strcpy(path + length, "/.git");
        bool found = lstat(path, &status) == 0;
        path[length] = '\0';
        if (found)
            return path;
        length = strrchr(path, '/') - path;
    }
    return format("%s", directory);
}

void try_shortcut(char **arguments)
{
    struct plain_exec exec = {0};
    char directory[PATH_MAX];
    if (!parse(arguments, &exec) || !getcwd(directory, sizeof directory))
        return;
    char *state = state_directory();
    char *project = exec.project ? realpath(exec.project, NULL) : find_project(directory);
    if (!state || !project)
        return;
    uint64_t key = fnv1a(FNV_START, project, strlen(project));
    int helper = connect_to(
        format("%s/projects/%016" PRIx64 "/sessions/%s/run", state, key, exec.session),
        "helper.sock");
    if (helper < 0)
        return;

    struct message begin = message_new("begin"), grant;
    message_add(&begin, PROTOCOL);
    message_add(&begin, project);
    message_add(&begin, "shortcut");
    message_add(&begin, ""); /* the actor */
    message_add(&begin, directory);
    message_add_list(&begin, exec.argv);
    message_add_list(&begin, environ);
    message_add_list(&begin, exec.assignments);
    if (!message_send(helper, &begin) || !message_receive(helper, &grant) ||
        !message_is(&grant, "grant")) {
        close(helper);
        return;
    }
    struct outcome outcome = run_job(&(struct job_request){
        .grant = &grant,
        .helper = helper,
        .parent = -1,
        .timeout_ms = exec.timeout_ms,
        .foreground = true,
    });
    if (outcome.ending == TIMED_OUT)
        say("the command timed out after %gs", exec.timeout_ms / 1000.0);
    if (outcome.interrupted)
        signals_pass_on_interrupt();
    _exit(outcome.status);
}
