// What load.c and origin.c share. Each is built once with plain.h and once with https.h, which define what is said on a
// connection: prepare_client, greet, send_request, read_reply and hang_up for the client; prepare_origin and serve.
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

// The origin reads `up` more bytes, sends `down` bytes, and closes if `last` is set.
struct request {
  uint32_t up, down, last;
};

static char block[1 << 20];

static inline void die(const char *what) {
  perror(what);
  exit(1);
}

static inline size_t at_most_a_block(size_t bytes) { return bytes < sizeof block ? bytes : sizeof block; }

static inline bool send_all(int fd, const void *data, size_t bytes) {
  return send(fd, data, bytes, MSG_NOSIGNAL) == (ssize_t)bytes;
}

static inline int tcp_socket(void) {
  int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;
  if (fd < 0) die("socket");
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return fd;
}

static inline struct sockaddr_in parse_address(const char *text) {
  struct sockaddr_in address = {.sin_family = AF_INET};
  char host[16];
  unsigned short port;
  if (sscanf(text, "%15[^:]:%hu", host, &port) != 2 || inet_pton(AF_INET, host, &address.sin_addr) != 1) {
    fprintf(stderr, "not an IPv4 address and port: %s\n", text);
    exit(2);
  }
  address.sin_port = htons(port);
  return address;
}

static inline pthread_t start_thread(void *(*body)(void *)) {
  pthread_t thread;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 256 << 10);
  if (pthread_create(&thread, &attributes, body, NULL) != 0) die("pthread_create");
  return thread;
}

static inline void allow_many_sockets(void) {
  struct rlimit limit;
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}
