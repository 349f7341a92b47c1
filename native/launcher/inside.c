#include "inside.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "process.h"
#include "python.h"
#include "wire.h"

enum { KEY_BYTES = 32, MAX_HOOK_INPUT = 512 << 10 };

const char *own_inside_directory(void)
{
    static char directory[PATH_MAX];
    bool found = own_directory(directory) && access(format("%s/key", directory), F_OK) == 0;
    return found ? directory : NULL;
}

/* The start of standard input. The rest is read too, or the agent would meet a broken pipe. */
static char *hook_input(void)
{
    static char kept[MAX_HOOK_INPUT + 1], rest[1 << 16];
    for (size_t size = 0;;) {
        bool full = size == MAX_HOOK_INPUT;
        ssize_t got = full ? read(STDIN_FILENO, rest, sizeof rest)
                           : read(STDIN_FILENO, kept + size, MAX_HOOK_INPUT - size);
        if (got == 0 || (got < 0 && errno != EINTR))
            return kept;
        size += full || got < 0 ? 0 : got;
    }
}

static bool write_all(int fd, struct field field)
{
    for (size_t done = 0; done < field.size;) {
        ssize_t written = write(fd, field.bytes + done, field.size - done);
        if (written < 0 && errno != EINTR)
            return false;
        done += written > 0 ? written : 0;
    }
    return true;
}

static int relay_answer(int helper)
{
    struct message answer;
    for (; message_receive(helper, &answer); message_free(&answer)) {
        if (message_is(&answer, "exit"))
            return field_number(answer.fields[1]);
        if (message_is(&answer, "err"))
            write_all(STDERR_FILENO, answer.fields[1]);
        else if (!write_all(STDOUT_FILENO, answer.fields[1]))
            fail("write the output");
    }
    say("the session's helper left before it answered; pending work is kept");
    return STATUS_ERROR;
}

/* From within the directory, whose path may be longer than a socket address. Reads its key too. */
static int connect_in(const char *directory, char key[KEY_BYTES])
{
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "socket"};
    int file, fd;
    if (chdir(directory) < 0 || (file = open("key", O_RDONLY)) < 0 ||
        !read_all(file, key, KEY_BYTES) || (fd = socket(AF_UNIX, SOCK_STREAM, 0)) < 0)
        return -1;
    return connect(fd, (struct sockaddr *)&address, sizeof address) == 0 ? fd : -1;
}

int run_inside(const char *directory, char **arguments)
{
    bool is_hook = *arguments && strcmp(*arguments, "--internal-hook") == 0;
    const char *input = is_hook ? hook_input() : "", *agent = getenv("DELTABOX_AGENT_ID");
    char key[KEY_BYTES + 1] = "", here[PATH_MAX];
    if (!getcwd(here, sizeof here))
        strcpy(here, "/");
    int helper = connect_in(directory, key);
    if (helper < 0) {
        say("cannot reach this session's helper through %s: %s", directory, strerror(errno));
        say("pending work is kept: run deltabox from outside the session");
        return STATUS_ERROR;
    }
    struct message request = message_new(is_hook ? "hook" : "verb");
    message_add(&request, key);
    message_add(&request, agent ? agent : "");
    message_add(&request, here);
    message_add_list(&request, arguments + is_hook);
    message_add(&request, input);
    message_send(helper, &request); /* a refusal may come before all of it has gone */
    int status = relay_answer(helper);
    return is_hook && status ? STATUS_ERROR : status; /* an agent takes 2 for a veto */
}
