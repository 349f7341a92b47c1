#include "lanes.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "process.h"
#include "wire.h"

enum { CHUNK = 1 << 16, FIRST_ACCEPTED = 1 << 30 };

struct lane {
    uint32_t id; /* a listener's number */
    int fd;
    pid_t owner;
    bool listening, reading, writing;
    bool last_queued; /* the host has sent all */
    bool draining;    /* what cannot be read now will never come */
    size_t credit, queued, written;
    char *queue;
};

static struct lane *lanes;
static size_t count;

void send_frame(uint32_t lane, enum frame_kind kind, const void *bytes, size_t size)
{
    struct frame frame = {lane, kind, size};
    char *whole = reallocate(NULL, sizeof frame + size);
    memcpy(mempcpy(whole, &frame, sizeof frame), size ? bytes : "", size);
    for (size_t done = 0; done < sizeof frame + size;) {
        ssize_t sent = write(STDOUT_FILENO, whole + done, sizeof frame + size - done);
        if (sent < 0 && errno != EINTR)
            break; /* the input ends too */
        done += sent > 0 ? sent : 0;
    }
    free(whole);
}

void lane_add(uint32_t id, int fd, enum direction directions, pid_t owner)
{
    fcntl(fd, F_SETFL, O_NONBLOCK);
    lanes = reallocate(lanes, (count + 1) * sizeof *lanes);
    lanes[count++] = (struct lane){
        .id = id,
        .fd = fd,
        .owner = owner,
        .reading = directions & READS,
        .writing = directions & WRITES,
        .credit = WINDOW,
    };
}

void listener_add(int fd, uint32_t number)
{
    lane_add(number, fd, READS, 0);
    lanes[count - 1].listening = true;
}

void lanes_outlive(pid_t owner)
{
    for (struct lane *lane = lanes; lane < lanes + count; lane++)
        if (lane->owner == owner) {
            lane->draining = true;
            lane->writing = false;
        }
}

bool lanes_belong_to(pid_t owner)
{
    for (struct lane *lane = lanes; lane < lanes + count; lane++)
        if (lane->owner == owner)
            return true;
    return false;
}

void lanes_forget(void)
{
    while (count)
        close(lanes[--count].fd);
}

static void accept_one(struct lane listener)
{
    static uint32_t accepted;
    int fd = accept4(listener.fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0)
        return;
    uint32_t id = FIRST_ACCEPTED | accepted++;
    lane_add(id, fd, READS | WRITES, 0);
    send_frame(id, ACCEPTED, &listener.id, sizeof listener.id);
}

static void read_lane(struct lane *lane)
{
    static char bytes[CHUNK];
    ssize_t size = read(lane->fd, bytes, lane->credit < CHUNK ? lane->credit : CHUNK);
    if (size > 0) {
        lane->credit -= size;
        send_frame(lane->id, DATA, bytes, size);
    } else if (size == 0 || errno != EAGAIN || lane->draining) {
        lane->reading = false;
        if (lane->writing)
            send_frame(lane->id, END, NULL, 0);
    }
}

static void write_lane(struct lane *lane)
{
    ssize_t size = lane->queued ? write(lane->fd, lane->queue, lane->queued) : 0;
    if (size < 0) {
        lane->writing = errno == EAGAIN;
        return;
    }
    if (size)
        memmove(lane->queue, lane->queue + size, lane->queued -= size);
    if ((lane->written += size) >= WINDOW / 2) {
        send_frame(lane->id, CREDIT, &(uint32_t){lane->written}, sizeof(uint32_t));
        lane->written = 0;
    }
    if (lane->last_queued && !lane->queued) {
        shutdown(lane->fd, SHUT_WR);
        lane->writing = false;
    }
}

static void take(struct frame frame, const char *bytes)
{
    struct lane *lane = lanes;
    while (lane < lanes + count && (lane->id != frame.lane || lane->listening))
        lane++;
    if (lane == lanes + count)
        return;
    if (frame.kind == CREDIT) {
        uint32_t more;
        memcpy(&more, bytes, sizeof more);
        lane->credit += more;
    } else if (frame.kind != DATA) {
        lane->last_queued = true;
        lane->reading &= frame.kind != CLOSE;
    } else if (lane->writing) {
        lane->queue = reallocate(lane->queue, lane->queued + frame.size);
        memcpy(lane->queue + lane->queued, bytes, frame.size);
        lane->queued += frame.size;
    }
    if (lane->writing)
        write_lane(lane);
}

static bool receive(void (*handle)(struct frame, char *))
{
    struct frame frame;
    if (!read_all(STDIN_FILENO, &frame, sizeof frame))
        return false;
    char *bytes = reallocate(NULL, frame.size + 1);
    bool whole = read_all(STDIN_FILENO, bytes, frame.size);
    bytes[frame.size] = '\0';
    if (whole && frame.kind <= CLOSE)
        take(frame, bytes);
    else if (whole)
        handle(frame, bytes);
    free(bytes);
    return whole;
}

static void drop_finished(void)
{
    size_t kept = 0;
    for (struct lane *lane = lanes; lane < lanes + count; lane++) {
        while (lane->draining && lane->reading && lane->credit)
            read_lane(lane);
        if (lane->reading || lane->writing) {
            lanes[kept++] = *lane;
            continue;
        }
        send_frame(lane->id, CLOSE, NULL, 0);
        close(lane->fd);
        free(lane->queue);
    }
    count = kept;
}

void lanes_serve(void (*handle)(struct frame, char *), int signals, void (*on_signal)(void))
{
    struct pollfd *polled = NULL;
    for (;;) {
        drop_finished();
        size_t watched = count;
        polled = reallocate(polled, (watched + 2) * sizeof *polled);
        for (size_t i = 0; i < watched; i++) {
            short events = (lanes[i].reading && lanes[i].credit ? POLLIN : 0) |
                           (lanes[i].writing && lanes[i].queued ? POLLOUT : 0);
            polled[i] = (struct pollfd){events ? lanes[i].fd : -1, events, 0};
        }
        polled[watched] = (struct pollfd){STDIN_FILENO, POLLIN, 0};
        polled[watched + 1] = (struct pollfd){signals, POLLIN, 0};
        if (poll(polled, watched + 2, -1) < 0)
            continue;
        for (size_t i = 0; i < watched; i++) {
            if (polled[i].revents && polled[i].events & POLLOUT)
                write_lane(&lanes[i]);
            if (polled[i].revents & ~POLLOUT && lanes[i].listening)
                accept_one(lanes[i]);
            else if (polled[i].revents & ~POLLOUT && polled[i].events & POLLIN)
                read_lane(&lanes[i]);
        }
        if (polled[watched + 1].revents)
            on_signal();
        if (polled[watched].revents && !receive(handle))
            return;
    }
}
