#include "descendants.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __linux__
#include <dirent.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#else
#include <sys/proc.h>
#include <sys/sysctl.h>
#endif

#include "process.h"

struct process {
    pid_t pid, parent;
    bool zombie, stopped, ours;
    bool in_kernel, before_exec; /* a wait that no stop interrupts; forked, and no more */
};

struct table {
    struct process *rows;
    size_t count;
    pid_t self;
};

static bool of_init;

void descendants_choose_orphans(void)
{
    of_init = true;
}

static void add(struct table *table, struct process process)
{
    enum { STEP = 256 };
    if (table->count % STEP == 0)
        table->rows = reallocate(table->rows, (table->count + STEP) * sizeof process);
    table->rows[table->count++] = process;
}

#ifdef __linux__

void descendants_adopt(char **argv)
{
    (void)argv;
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
}

bool is_from_terminal(struct signal_event event)
{
    return event.code == SI_KERNEL;
}

bool descendants_remain(void)
{
    siginfo_t info;
    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

static bool read_process(int proc, const char *name, struct process *process)
{
    enum { PF_FORKNOEXEC = 0x40 };
    char path[300], line[512], state;
    unsigned flags;
    snprintf(path, sizeof path, "%s/stat", name);
    int fd = openat(proc, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t size = read(fd, line, sizeof line - 1);
    close(fd);
    line[size > 0 ? size : 0] = '\0';
    /* The program's name, in parentheses, may hold anything. */
    const char *rest = strrchr(line, ')');
    if (!rest || sscanf(rest, ") %c %d %*d %*d %*d %*d %u", &state, &process->parent, &flags) != 3)
        return false;
    process->pid = atoi(name);
    process->zombie = state == 'Z' || state == 'X';
    process->stopped = state == 'T' || state == 't';
    process->in_kernel = state == 'D';
    process->before_exec = flags & PF_FORKNOEXEC;
    return true;
}

/* /proc may be an outer PID namespace's, so its numbers are used with nothing but /proc. */
static struct table list_processes(void)
{
    struct table table = {0};
    char self[16] = "";
    DIR *proc = opendir("/proc");
    if (!proc)
        return table;
    if (readlinkat(dirfd(proc), "self", self, sizeof self - 1) > 0) {
        table.self = atoi(self);
        for (struct dirent *entry; (entry = readdir(proc));) {
            struct process process = {0};
            if (atoi(entry->d_name) > 0 && read_process(dirfd(proc), entry->d_name, &process))
                add(&table, process);
        }
    }
    closedir(proc);
    return table;
}

static void send_signal(const struct table *table, pid_t pid, int number)
{
    enum { PIDFD_SEND_SIGNAL = 424 };
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", pid);
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool sent = fd >= 0 && syscall(PIDFD_SEND_SIGNAL, fd, number, NULL, 0) == 0;
    if (!sent && table->self == getpid())
        kill(pid, number);
    if (fd >= 0)
        close(fd);
}

#else

/* Not in a public header. It gives 0 if the process may do that, or has no sandbox. */
int sandbox_check(pid_t pid, const char *operation, int filter, ...);
enum { QUIETLY_BY_GLOBAL_NAME = 0x40000000 | 2 };

static const char *mark;

void descendants_adopt(char **argv)
{
    static const char flag[] = "-DCOMMAND="; /* of sandbox-exec */
    for (; *argv && !mark; argv++)
        if (strncmp(*argv, flag, strlen(flag)) == 0)
            mark = *argv + strlen(flag);
}

bool descendants_remain(void)
{
    return descendants_signal(0).alive > 0;
}

static bool has_mark(pid_t pid)
{
    return mark && sandbox_check(pid, "mach-lookup", QUIETLY_BY_GLOBAL_NAME, mark) == 0 &&
           sandbox_check(pid, "mach-lookup", QUIETLY_BY_GLOBAL_NAME, "deltabox.nobody") == 1;
}

/* The sender of a Ctrl-C is the program that wrote to the terminal, which is outside its session. */
bool is_from_terminal(struct signal_event event)
{
    pid_t session = getsid(event.sender);
    return event.sender == 0 || (session > 0 && session != getsid(0) && !has_mark(event.sender));
}

static struct table list_processes(void)
{
    struct table table = {.self = getpid()};
    int name[] = {CTL_KERN, KERN_PROC, KERN_PROC_UID, getuid()};
    struct kinfo_proc *all = NULL;
    size_t size;
    int result;
    do {
        if (sysctl(name, COUNT(name), NULL, &size, NULL, 0) < 0)
            size = 0;
        all = reallocate(all, size);
        result = sysctl(name, COUNT(name), all, &size, NULL, 0);
    } while (result < 0 && errno == ENOMEM);

    struct timeval since = {0};
    size_t count = result == 0 ? size / sizeof *all : 0;
    for (size_t i = 0; i < count; i++)
        if (all[i].kp_proc.p_pid == table.self)
            since = all[i].kp_proc.p_starttime;
    for (size_t i = 0; i < count; i++) {
        pid_t pid = all[i].kp_proc.p_pid;
        if (pid == table.self || all[i].kp_proc.p_starttime.tv_sec < since.tv_sec)
            continue;
        add(&table, (struct process){
                        .pid = pid,
                        .parent = all[i].kp_eproc.e_ppid,
                        .zombie = all[i].kp_proc.p_stat == SZOMB,
                        .stopped = all[i].kp_proc.p_stat == SSTOP,
                        .ours = all[i].kp_eproc.e_pgid == table.self || has_mark(pid),
                    });
    }
    free(all);
    return table;
}

static void send_signal(const struct table *table, pid_t pid, int number)
{
    (void)table;
    kill(pid, number);
}

#endif

static int by_pid(const void *a, const void *b)
{
    return ((const struct process *)a)->pid - ((const struct process *)b)->pid;
}

static const struct process *parent_of(const struct table *table, const struct process *row)
{
    struct process key = {.pid = row->parent};
    return bsearch(&key, table->rows, table->count, sizeof key, by_pid);
}

static void mark_descendants(struct table *table)
{
    pid_t ancestor = of_init ? 1 : table->self;
    qsort(table->rows, table->count, sizeof *table->rows, by_pid);
    for (bool found = true; found;) {
        found = false;
        for (struct process *row = table->rows; row < table->rows + table->count; row++) {
            const struct process *parent = parent_of(table, row);
            if (!row->ours && (row->parent == ancestor || (parent && parent->ours)))
                row->ours = found = true;
        }
    }
}

static bool may_be_awaited(const struct table *table, const struct process *row)
{
    const struct process *parent = parent_of(table, row);
    return row->before_exec && parent && parent->ours && parent->in_kernel;
}

static struct census signal_each(int number, int for_awaited)
{
    struct census census = {0};
    struct table table = list_processes();
    /* In an outer namespace's /proc, process 1 is not the session's. */
    if (!table.count || (of_init && (table.self != getpid() || getppid() != 0)))
        return census;
    mark_descendants(&table);
    for (struct process *row = table.rows; row < table.rows + table.count; row++) {
        if (!row->ours)
            continue;
        if (number) /* a zombie too: its other threads may be alive */
            send_signal(&table, row->pid, may_be_awaited(&table, row) ? for_awaited : number);
        census.alive += !row->zombie;
        census.running += !row->zombie && !row->stopped;
    }
    free(table.rows);
    return census;
}

struct census descendants_signal(int number)
{
    return signal_each(number, number);
}

struct census descendants_stop(void)
{
    return signal_each(SIGSTOP, SIGCONT);
}
