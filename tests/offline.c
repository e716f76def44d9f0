// Preloaded, it notes and refuses every attempt to reach beyond this machine, by any library.
// With OFFLINE_LOOPBACK unset, that goes for the loopback address too.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static int refuses(const char *call, const char *host) {
    int is_own = !strcmp(host, "localhost") || !strcmp(host, "::1") ||
                 !strncmp(host, "127.", 4) || !strncmp(host, "::ffff:127.", 11);
    if (is_own && getenv("OFFLINE_LOOPBACK")) return 0;
    FILE *log = fopen(OFFLINE_LOG, "a");
    fprintf(log, "%s %s\n", call, host);
    fclose(log);
    errno = ENETUNREACH;
    return 1;
}

static int refuses_address(const char *call, const struct sockaddr *to) {
    char host[INET6_ADDRSTRLEN];
    if (to && to->sa_family == AF_INET)
        inet_ntop(AF_INET, &((struct sockaddr_in *)to)->sin_addr, host, sizeof host);
    else if (to && to->sa_family == AF_INET6)
        inet_ntop(AF_INET6, &((struct sockaddr_in6 *)to)->sin6_addr, host, sizeof host);
    else
        return 0;
    return refuses(call, host);
}

int connect(int fd, const struct sockaddr *to, socklen_t size) {
    return refuses_address("connect", to) ? -1 : REAL(connect)(fd, to, size);
}

ssize_t sendto(int fd, const void *data, size_t count, int flags, const struct sockaddr *to,
               socklen_t size) {
    return refuses_address("sendto", to) ? -1 : REAL(sendto)(fd, data, count, flags, to, size);
}

// A server for all addresses is noted, and gets only the loopback one.
int bind(int fd, const struct sockaddr *on, socklen_t size) {
    if (!refuses_address("bind", on)) return REAL(bind)(fd, on, size);
    if (on->sa_family != AF_INET) return -1;
    struct sockaddr_in own = *(struct sockaddr_in *)on;
    own.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    return REAL(bind)(fd, (struct sockaddr *)&own, size);
}

int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                struct addrinfo **found) {
    if (host && refuses("getaddrinfo", host)) return EAI_NONAME;
    return REAL(getaddrinfo)(host, service, hints, found);
}
