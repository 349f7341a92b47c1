/* When to poll for the next request instead of sleeping.
 *
 * A caller's next request tends to come sooner than a sleeping thread wakes. But polling is waste
 * when someone needs this processor, and the scheduler then makes the poller wait its turn. So poll
 * only while a processor is free, and the less often the more polls come to nothing.
 */
#include "internal.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define SPIN_NS 80000
#define PAUSE_NS 10000
#define SAMPLE_NS 2000000
#define MOST_MISSES 10

static int64_t monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return nanoseconds(now);
}

void spinner_init(struct spinner *spinner)
{
    cpu_set_t allowed;
    bool is_confined = !sched_getaffinity(0, sizeof allowed, &allowed) && CPU_COUNT(&allowed) < 2;
    *spinner = (struct spinner){
        .loadavg_fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC),
        .processors = is_confined ? 1 : sysconf(_SC_NPROCESSORS_ONLN),
    };
}

void spinner_destroy(struct spinner *spinner)
{
    if (spinner->loadavg_fd >= 0)
        close(spinner->loadavg_fd);
}

/* The count of runnable threads includes this one, and the caller that it has just woken. */
static bool has_a_processor_to_itself(const struct spinner *spinner)
{
    char text[128] = "";
    long runnable;
    return pread(spinner->loadavg_fd, text, sizeof text - 1, 0) > 0 &&
           sscanf(text, "%*s %*s %*s %ld", &runnable) == 1 && spinner->processors > 1 &&
           runnable <= spinner->processors;
}

void spinner_start(struct spinner *spinner)
{
    int64_t now = monotonic_ns();
    if (now - spinner->sampled_ns > SAMPLE_NS) {
        spinner->sampled_ns = now;
        spinner->history = (uint8_t)(spinner->history << 1 | !has_a_processor_to_itself(spinner));
    }
    bool is_busy = __builtin_popcount(spinner->history) > 4;
    spinner->until_ns = is_busy || spinner->rest ? 0 : now + SPIN_NS;
    spinner->rest -= spinner->rest > 0;
}

bool spinner_goes_on(struct spinner *spinner)
{
    if (spinner->until_ns && monotonic_ns() >= spinner->until_ns) {
        spinner->until_ns = 0;
        spinner->misses += spinner->misses < MOST_MISSES;
        spinner->rest = (1u << spinner->misses) / 8;
    }
    return spinner->until_ns != 0;
}

bool spinner_is_in_a_pause(const struct spinner *spinner)
{
    return monotonic_ns() - (spinner->until_ns - SPIN_NS) > PAUSE_NS;
}

void spinner_stop(struct spinner *spinner)
{
    spinner->misses -= spinner->until_ns && spinner->misses;
}
