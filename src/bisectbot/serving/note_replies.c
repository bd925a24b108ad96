/* Preloaded into a server under test. It notes the status of each HTTP reply that is sent.
 *
 * A proxy would add time to every token, and couldn't stand in front of a fixed port.
 * This only looks at the first bytes of each write, and passes the write on unchanged.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

static char record[4096];
static int port;

/* At the start, since a server that sets its process's title overwrites its variables. */
__attribute__((constructor)) static void read_variables(void) {
    const char *path = getenv("BISECTBOT_REPLIES"), *number = getenv("BISECTBOT_PORT");
    if (path && number && strlen(path) < sizeof record) {
        strcpy(record, path);
        port = atoi(number);
    }
}

static int is_a_client(int fd) {
    struct sockaddr_in6 own; /* the port lies at the same place for IPv4 */
    socklen_t size = sizeof own;
    int saved = errno, failed = getsockname(fd, (struct sockaddr *)&own, &size);
    errno = saved;
    if (failed) return 0;
    if (own.sin6_family != AF_INET && own.sin6_family != AF_INET6) return 0;
    return ntohs(own.sin6_port) == port;
}

static int holds(const char *data, size_t size, const char *text) {
    return memmem(data, size < 40 ? size : 40, text, strlen(text)) != NULL;
}

/* The socket is checked first: other writes may be from memory that only the kernel can read. */
static void look(int fd, const char *data, size_t size) {
    char line[4] = "err\n";
    if (!port || !data || size < 12 || !is_a_client(fd)) return;
    if (memcmp(data, "HTTP/1.", 7) == 0) {
        memcpy(line, data + 9, 3);
    } else if (!holds(data, size, "data: {\"error\"") &&
               !holds(data, size, "data: {\"object\": \"error\"")) {
        return; /* a stream that fails after its 200 ends with one of those events */
    }
    int saved = errno;
    int file = open(record, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (file >= 0) {
        (void)!write(file, line, sizeof line);
        close(file);
    }
    errno = saved;
}

static void look_at_parts(int fd, const struct iovec *parts, size_t count) {
    /* A chunk's length may be a part of its own, before the event. */
    for (size_t i = 0; parts && i < count && i < 2; i++)
        look(fd, parts[i].iov_base, parts[i].iov_len);
}

#define REAL(name) \
    static __typeof__(name) *real; \
    if (!real) real = dlsym(RTLD_NEXT, #name)

ssize_t write(int fd, const void *data, size_t size) {
    REAL(write);
    look(fd, data, size);
    return real(fd, data, size);
}

ssize_t writev(int fd, const struct iovec *parts, int count) {
    REAL(writev);
    look_at_parts(fd, parts, count > 0 ? count : 0);
    return real(fd, parts, count);
}

ssize_t send(int fd, const void *data, size_t size, int flags) {
    REAL(send);
    look(fd, data, size);
    return real(fd, data, size, flags);
}

ssize_t sendto(int fd, const void *data, size_t size, int flags,
               const struct sockaddr *to, socklen_t length) {
    REAL(sendto);
    look(fd, data, size);
    return real(fd, data, size, flags, to, length);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags) {
    REAL(sendmsg);
    if (message) look_at_parts(fd, message->msg_iov, message->msg_iovlen);
    return real(fd, message, flags);
}
