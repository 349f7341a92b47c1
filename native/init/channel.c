#include "channel.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_DESCRIPTORS = 8 };

struct answer {
    int32_t stage; /* 0 if all went well */
    int32_t step, error;
};

static struct answer in_hand;
static int enclosed[MAX_DESCRIPTORS];
static size_t enclosed_count;

static void read_exactly(void *bytes, size_t size)
{
    if (size && recv(STDIN_FILENO, bytes, size, MSG_WAITALL) != (ssize_t)size)
        _exit(0);
}

struct request receive(void)
{
    uint32_t size;
    read_exactly(&size, sizeof size);
    char *words = calloc((size_t)size + 1, 1);
    must(words ? 0 : -1);
    read_exactly(words, size);
    return (struct request){words, words, words + size};
}

char *word(struct request *request)
{
    if (request->next >= request->end) {
        errno = EPROTO;
        must(-1);
    }
    char *text = request->next;
    request->next += strlen(text) + 1;
    return text;
}

uint64_t number(struct request *request)
{
    return strtoull(word(request), NULL, 10);
}

void enclose(int fd)
{
    if (enclosed_count == MAX_DESCRIPTORS)
        abort();
    enclosed[enclosed_count++] = fd;
}

static void send_answer(struct answer answer)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof enclosed)];
    } control = {.bytes = {0}};
    size_t size = enclosed_count * sizeof *enclosed;
    control.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(control.bytes + CMSG_LEN(0), enclosed, size);
    struct msghdr message = {
        .msg_iov = &(struct iovec){&answer, sizeof answer},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = size ? CMSG_SPACE(size) : 0,
    };
    if (sendmsg(STDIN_FILENO, &message, MSG_NOSIGNAL) < 0)
        _exit(0);
    while (enclosed_count)
        close(enclosed[--enclosed_count]);
}

void answer_done(void)
{
    send_answer((struct answer){0});
}

void answer_failed(enum stage stage)
{
    send_answer((struct answer){stage, in_hand.step, errno});
}

void begin(enum stage stage, int step)
{
    in_hand = (struct answer){.stage = stage, .step = step};
}

int must(long result)
{
    if (result >= 0)
        return result;
    answer_failed(in_hand.stage);
    _exit(1);
}
