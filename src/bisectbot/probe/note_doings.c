/* Preloaded into a probe and its server. It notes two things that their output doesn't show:
 * how the programs in a shell's pipes ended, and which files outside the run's own folders were used.
 *
 * Every call is passed on unchanged, unless it is for a file that is to be hidden.
 * A note is a word and its facts, and ends with a zero byte.
 * The headers that declare these functions are left out, since they rename some of them.
 */
#undef _FORTIFY_SOURCE
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/fcntl.h>
#include <linux/stat.h>
#include <poll.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>
#include <sys/syscall.h>

long syscall(long number, ...);
char *getenv(const char *name);
int snprintf(char *text, size_t size, const char *format, ...);

#define LONGEST 1024 /* a path */

static char record[LONGEST], ignored[8192], own_output[64];
static char hidden[16384]; /* each file's inode and time, between spaces */
static int is_a_shell;

static void note(const char *format, ...) {
    char line[LONGEST + 64];
    va_list facts;
    va_start(facts, format);
    int length = __builtin_vsnprintf(line, sizeof line, format, facts);
    va_end(facts);
    if (!*record || length < 0 || length >= (int)sizeof line) return;
    int flags = O_WRONLY | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
    long file = syscall(SYS_openat, AT_FDCWD, record, flags, 0);
    if (file < 0) return;
    syscall(SYS_write, file, line, (size_t)length + 1);
    syscall(SYS_close, file);
}

static void read_link(const char *link, char *target, size_t size) {
    long length = syscall(SYS_readlinkat, AT_FDCWD, link, target, size - 1);
    target[length < 0 ? 0 : length] = 0;
}

static const char *name_of(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

#define EACH(DO) \
    DO(execve) DO(waitpid) DO(wait3) DO(open) DO(open64) DO(openat) DO(openat64) DO(fopen) DO(fopen64) \
    DO(rename) DO(renameat) DO(renameat2) DO(stat) DO(stat64) DO(__xstat) DO(__xstat64)
#define DECLARE(name) static void *next_##name;
#define FIND(name) next_##name = dlsym(RTLD_NEXT, #name);
EACH(DECLARE)

/* As early as can be, since it isn't safe after a fork or in a signal's handler. */
static void find_the_real_functions(void) {
    static int are_found;
    if (are_found) return;
    EACH(FIND)
    dlerror();
    are_found = 1;
}

#define NEXT(name) \
    find_the_real_functions(); \
    __typeof__(name) *next = next_##name

static void copy_variable(const char *name, char *copy, size_t size) {
    const char *value = getenv(name);
    if (value && strlen(value) < size) strcpy(copy, value);
}

/* At the start, since a server that sets its process's title overwrites its variables. */
__attribute__((constructor)) static void begin(void) {
    int saved = errno;
    find_the_real_functions();
    copy_variable("BISECTBOT_DOINGS", record, sizeof record);
    copy_variable("BISECTBOT_OWN_FOLDERS", ignored, sizeof ignored);
    copy_variable("BISECTBOT_HIDDEN", hidden, sizeof hidden);
    char program[LONGEST];
    read_link("/proc/self/exe", program, sizeof program);
    const char *name = name_of(program);
    is_a_shell = !strcmp(name, "sh") || !strcmp(name, "dash") || !strcmp(name, "bash") ||
                 !strcmp(name, "zsh");
    if (is_a_shell) read_link("/proc/self/fd/1", own_output, sizeof own_output);
    errno = saved;
}

/* Pipes */

int execve(const char *path, char *const words[], char *const variables[]) {
    NEXT(execve);
    if (is_a_shell) {
        char output[sizeof own_output];
        read_link("/proc/self/fd/1", output, sizeof output);
        if (!strncmp(output, "pipe:", 5) && strcmp(output, own_output))
            note("piped %ld %s", syscall(SYS_getpid), name_of(path));
    }
    return next(path, words, variables);
}

static int waited(int child, const int *status) {
    int saved = errno;
    if (is_a_shell && child > 0 && status && *status) note("ended %d %d", child, *status);
    errno = saved;
    return child;
}

int waitpid(int child, int *status, int options) {
    NEXT(waitpid);
    return waited(next(child, status, options), status);
}

int wait3(int *status, int options, void *usage) {
    NEXT(wait3);
    return waited(next(status, options, usage), status);
}

/* A program may well fail once `head` or `grep -q` has heard enough. */
__attribute__((destructor)) static void end(void) {
    struct pollfd output = {.fd = 1, .events = POLLOUT};
    if (poll(&output, 1, 0) > 0 && output.revents & POLLERR) note("unheard %ld -", syscall(SYS_getpid));
}

/* Files */

static int is_ignored(const char *path) {
    for (const char *start = ignored, *stop; (stop = strchr(start, '\n')); start = stop + 1)
        if (!strncmp(path, start, stop - start)) return 1;
    return strstr(path, "/lib/python") || strstr(path, "/__pycache__/");
}

/* So that a loop costs one note. Threads may race here, which only repeats one. */
static int is_repeated(const char *use, const char *path) {
    static unsigned long seen[256];
    unsigned long hash = *use;
    for (; *path; path++) hash = hash * 1000003 + *path;
    if (seen[hash % 256] == hash) return 1;
    seen[hash % 256] = hash;
    return 0;
}

static void used(const char *use, int folder, const char *path) {
    char here[LONGEST] = "", whole[LONGEST];
    int saved = errno;
    if (!*record || !path || !*path || (*path != '/' && folder != AT_FDCWD)) return;
    if (*path == '/' || syscall(SYS_getcwd, here, sizeof here) > 0) {
        int length = snprintf(whole, sizeof whole, "%s%s%s", here, *here ? "/" : "", path);
        if (length < LONGEST && !is_ignored(whole) && !is_repeated(use, whole))
            note("%s - %s", use, whole);
    }
    errno = saved;
}

/* For a hidden file, one of the run's own stands in. So the user's is neither read nor overwritten. */
static const char *unless_hidden(int folder, const char *path, char *own) {
    struct statx facts;
    char identity[80];
    if (!*hidden || syscall(SYS_statx, folder, path, 0, STATX_INO | STATX_CTIME, &facts)) return path;
    unsigned long long inode = facts.stx_ino;
    snprintf(identity, sizeof identity, " %llu:%lld%09u ", inode,
             (long long)facts.stx_ctime.tv_sec, facts.stx_ctime.tv_nsec);
    if (!strstr(hidden, identity)) return path;
    snprintf(own, sizeof record + 32, "%s-%llu", record, inode);
    return own;
}

#define UNLESS_HIDDEN(folder, path) \
    char own_##path[sizeof record + 32]; \
    path = unless_hidden(folder, path, own_##path)

/* An allocator may open a file before `begin`, when looking a function up isn't safe yet. */
static int opened(void *next, int is_at, int folder, const char *path, int flags, va_list more) {
    int has_a_mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
    int mode = has_a_mode ? va_arg(more, int) : 0, file;
    if (!next) return syscall(SYS_openat, folder, path, flags, mode);
    UNLESS_HIDDEN(folder, path);
    if (is_at) file = ((int (*)(int, const char *, int, ...))next)(folder, path, flags, mode);
    else file = ((int (*)(const char *, int, ...))next)(path, flags, mode);
    if (file < 0 || flags & O_DIRECTORY) return file;
    if ((flags & O_ACCMODE) != O_WRONLY && !(flags & (O_TRUNC | O_EXCL))) used("read", folder, path);
    if ((flags & O_ACCMODE) != O_RDONLY) used("wrote", folder, path);
    return file;
}

#define OPEN(name, is_at, folder, ...) \
    int name(__VA_ARGS__, ...) { \
        va_list more; \
        va_start(more, flags); \
        int file = opened(next_##name, is_at, folder, path, flags, more); \
        va_end(more); \
        return file; \
    }

OPEN(open, 0, AT_FDCWD, const char *path, int flags)
OPEN(open64, 0, AT_FDCWD, const char *path, int flags)
OPEN(openat, 1, folder, int folder, const char *path, int flags)
OPEN(openat64, 1, folder, int folder, const char *path, int flags)

#define FOPEN(name) \
    void *name(const char *path, const char *mode) { \
        NEXT(name); \
        UNLESS_HIDDEN(AT_FDCWD, path); \
        void *file = next(path, mode); \
        if (file) used(*mode == 'r' ? "read" : "wrote", AT_FDCWD, path); \
        return file; \
    }

FOPEN(fopen)
FOPEN(fopen64)

#define RENAME(name, folder, parameters, arguments) \
    int name parameters { \
        NEXT(name); \
        UNLESS_HIDDEN(folder, path); \
        int failed = next arguments; \
        if (!failed) used("wrote", folder, path); \
        return failed; \
    }

RENAME(rename, AT_FDCWD, (const char *old, const char *path), (old, path))
RENAME(renameat, folder, (int from, const char *old, int folder, const char *path),
       (from, old, folder, path))
RENAME(renameat2, folder,
       (int from, const char *old, int folder, const char *path, unsigned flags),
       (from, old, folder, path, flags))

/* That a file is there may be all that a program wants to know of it. */
static int looked_at(const char *path, int failed) {
    if (!failed) used("read", AT_FDCWD, path);
    return failed;
}

/* Programs that were built for a glibc before 2.33 call the old name, which later ones hide from dlsym. */
#define STAT(name, old_name) \
    int name(const char *path, void *facts) { \
        NEXT(name); \
        UNLESS_HIDDEN(AT_FDCWD, path); \
        return looked_at(path, next(path, facts)); \
    } \
    int old_name(int version, const char *path, void *facts) { \
        NEXT(old_name); \
        UNLESS_HIDDEN(AT_FDCWD, path); \
        return next ? looked_at(path, next(version, path, facts)) : name(path, facts); \
    }

STAT(stat, __xstat)
STAT(stat64, __xstat64)
