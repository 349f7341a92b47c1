#include "wire.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "process.h"

typedef uint32_t length_t;

union control {
    struct cmsghdr aligned;
    char bytes[256];
};

static char *extend(struct message *message, size_t size)
{
    message->buffer = reallocate(message->buffer, message->size + size);
    message->size += size;
    return message->buffer + message->size - size;
}

static char *add_field(struct message *message, size_t size)
{
    length_t length = size;
    char *field = extend(message, sizeof length + size + 1);
    memcpy(field, &length, sizeof length);
    field[sizeof length + size] = '\0';
    return field + sizeof length;
}

struct message message_new(const char *kind)
{
    struct message message = {0};
    extend(&message, sizeof(length_t));
    message_add(&message, kind);
    return message;
}

void message_add(struct message *message, const char *text)
{
    size_t size = strlen(text);
    memcpy(add_field(message, size), text, size);
}

void message_add_number(struct message *message, int64_t number)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, number);
    message_add(message, text);
}

void message_add_list(struct message *message, char *const *list)
{
    size_t size = 0;
    for (char *const *item = list; *item; item++)
        size += strlen(*item) + 1;
    char *end = add_field(message, size);
    for (char *const *item = list; *item; item++)
        end = stpcpy(end, *item) + 1;
}

void message_add_fd(struct message *message, int fd)
{
    message->fds[message->fd_count++] = fd;
}

bool send_all(int socket, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t sent = send(socket, (const char *)bytes + done, size - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return false;
        done += sent > 0 ? sent : 0;
    }
    return true;
}

bool read_all(int fd, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = read(fd, (char *)bytes + done, size - done);
        if (got == 0 || (got < 0 && errno != EINTR))
            return false;
        done += got > 0 ? got : 0;
    }
    return true;
}

bool message_send(int socket, struct message *message)
{
    length_t length = message->size - sizeof length;
    memcpy(message->buffer, &length, sizeof length);

    struct iovec data = {message->buffer, message->size};
    struct msghdr header = {.msg_iov = &data, .msg_iovlen = 1};
    union control control = {0};
    if (message->fd_count) {
        size_t size = message->fd_count * sizeof(int);
        header.msg_control = &control;
        header.msg_controllen = CMSG_SPACE(size);
        struct cmsghdr *rights = CMSG_FIRSTHDR(&header);
        rights->cmsg_level = SOL_SOCKET;
        rights->cmsg_type = SCM_RIGHTS;
        rights->cmsg_len = CMSG_LEN(size);
        memcpy(CMSG_DATA(rights), message->fds, size);
    }
    ssize_t sent;
    while ((sent = sendmsg(socket, &header, MSG_NOSIGNAL)) < 0 && errno == EINTR)
        ;
    bool whole = sent >= 0 && send_all(socket, message->buffer + sent, message->size - sent);
    message_free(message);
    return whole;
}

bool message_pass_on(int socket, const struct message *received)
{
    length_t length = received->size;
    return send_all(socket, &length, sizeof length) && send_all(socket, received->buffer, length);
}

bool send_word(int socket, const char *kind)
{
    struct message message = message_new(kind);
    return message_send(socket, &message);
}

/* Descriptors travel with a message's first byte. */
static bool receive_length(int socket, struct message *message, length_t *length)
{
    union control control;
    struct iovec data = {length, sizeof *length};
    struct msghdr header = {
        .msg_iov = &data,
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = CMSG_SPACE(sizeof message->fds),
    };
    ssize_t got;
    while ((got = recvmsg(socket, &header, 0)) < 0 && errno == EINTR)
        ;
    if (got <= 0 || header.msg_flags & MSG_CTRUNC)
        return false;
    struct cmsghdr *rights = CMSG_FIRSTHDR(&header);
    if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
        message->fd_count = (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(message->fds, CMSG_DATA(rights), message->fd_count * sizeof(int));
        for (size_t i = 0; i < message->fd_count; i++)
            fcntl(message->fds[i], F_SETFD, FD_CLOEXEC);
    }
    return read_all(socket, (char *)length + got, sizeof *length - got);
}

static bool split_fields(struct message *message)
{
    size_t at = 0;
    for (size_t i = 0; i < MAX_FIELDS && at < message->size; i++) {
        length_t length;
        if (message->size - at <= sizeof length)
            return false;
        memcpy(&length, message->buffer + at, sizeof length);
        at += sizeof length;
        if (length >= message->size - at || message->buffer[at + length] != '\0')
            return false;
        message->fields[i] = (struct field){message->buffer + at, length};
        at += length + 1;
    }
    return at == message->size;
}

bool message_receive(int socket, struct message *message)
{
    *message = (struct message){0};
    for (size_t i = 0; i < MAX_FIELDS; i++)
        message->fields[i].bytes = "";
    length_t length;
    return receive_length(socket, message, &length) && length <= MAX_MESSAGE_BYTES &&
           read_all(socket, extend(message, length), length) && split_fields(message);
}

void message_free(struct message *message)
{
    free(message->buffer);
    message->buffer = NULL;
}

bool message_is(const struct message *message, const char *kind)
{
    return strcmp(message->fields[0].bytes, kind) == 0;
}

int64_t field_number(struct field field)
{
    return strtoll(field.bytes, NULL, 10);
}

char **field_list(struct field field)
{
    size_t count = 0;
    for (size_t at = 0; at < field.size; at += strlen(field.bytes + at) + 1)
        count++;
    char **list = reallocate(NULL, (count + 1) * sizeof *list);
    for (size_t at = 0, i = 0; i < count; at += strlen(field.bytes + at) + 1)
        list[i++] = field.bytes + at;
    list[count] = NULL;
    return list;
}
