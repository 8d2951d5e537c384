// A connection opens with a real TLS ClientHello, so that a proxy can check its name, and the origin answers with one
// byte. Requests follow. Nothing is encrypted and no payload is copied out of the kernel, which leaves the processors
// to the proxy.
#include "sockets.h"

static char hello[16384];
static size_t hello_length;

static inline bool receive_all(int fd, void *data, size_t bytes) {
  return recv(fd, data, bytes, MSG_WAITALL) == (ssize_t)bytes;
}

static inline bool send_filler(int fd, size_t bytes) {
  for (; bytes > 0; bytes -= at_most_a_block(bytes)) {
    if (!send_all(fd, block, at_most_a_block(bytes))) return false;
  }
  return true;
}

static inline bool discard(int fd, size_t bytes) {
  for (ssize_t got; bytes > 0; bytes -= got) {
    if ((got = recv(fd, block, at_most_a_block(bytes), MSG_TRUNC)) <= 0) return false;
  }
  return true;
}

static inline void prepare_client(const char *hello_file) {
  FILE *file = fopen(hello_file, "rb");
  if (!file) die(hello_file);
  hello_length = fread(hello, 1, sizeof hello, file);
}

static inline bool greet(int fd) {
  char answer = 1;
  return send_all(fd, hello, hello_length) && receive_all(fd, &answer, 1) && answer == 0;
}

static inline bool send_request(int fd, struct request request) {
  return send_all(fd, &request, sizeof request) && send_filler(fd, request.up);
}

static inline bool read_reply(int fd, struct request request) {
  // The origin closes first, so that this side does not run out of ports.
  return discard(fd, request.down) && (!request.last || recv(fd, block, 1, MSG_TRUNC) == 0);
}

static inline void hang_up(int fd) { close(fd); }

static inline void prepare_origin(char **) {}

static inline void serve(int fd) {
  unsigned char record[5];
  if (!receive_all(fd, record, sizeof record) || !discard(fd, record[3] << 8 | record[4]) || !send_filler(fd, 1)) return;
  struct request request;
  while (receive_all(fd, &request, sizeof request)) {
    if (!discard(fd, request.up) || !send_filler(fd, request.down) || request.last) return;
  }
}
