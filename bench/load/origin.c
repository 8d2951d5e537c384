// usage: origin ADDRESS:PORT [CERTIFICATE-FILE KEY-FILE]
#include <stdatomic.h>

#include PROTOCOL

static int listener;
static atomic_int waiting = 1;

// Threads are reused, and the last one waiting starts another before it turns to its client.
static void *accept_clients(void *unused) {
  for (;;) {
    int fd = accept(listener, NULL, NULL);
    if (fd < 0) die("accept");
    if (--waiting == 0) {
      waiting++;
      start_thread(accept_clients);
    }
    serve(fd);
    hang_up(fd);
    waiting++;
  }
  return unused;
}

int main(int argc, char **argv) {
  if (argc < 2) return 2;
  prepare_origin(argv + 2);
  struct sockaddr_in address = parse_address(argv[1]);
  int on = 1;
  allow_many_sockets();
  listener = tcp_socket();
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, SOMAXCONN)) die("listen");
  accept_clients(NULL);
}
