// usage: load GREETING ADDRESS:PORT TARGET MODE CLIENTS SECONDS UP DOWN
//
// GREETING is the file of a ClientHello for plain.h, and the server name for https.h.
// TARGET is what to CONNECT to, or "-" when ADDRESS is no HTTP proxy. A request sends UP bytes and gets DOWN bytes.
//   reuse  each client repeats the request on one tunnel      prints: REQUESTS SECONDS
//   fresh  each client opens a tunnel for each request        prints: REQUESTS SECONDS
//   hold   each client sends the request and reads nothing    prints "held", and waits for its stdin to close
// Any refusal, short reply or stall ends it with an error, so a failing proxy never gets a figure.
#include <stdatomic.h>
#include <time.h>

#include PROTOCOL

static char connect_head[600];
static struct sockaddr_in address;
static struct request request;
static double deadline;
static atomic_long completed;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static void ask_proxy(int fd) {
  char reply[4096] = "";
  if (!send_all(fd, connect_head, strlen(connect_head))) die("CONNECT");
  for (ssize_t length = 0, got; !strstr(reply, "\r\n\r\n"); length += got) {
    if ((got = recv(fd, reply + length, sizeof reply - 1 - length, 0)) <= 0) die("no reply to CONNECT");
  }
  if (strncmp(reply + strlen("HTTP/1.1"), " 200", 4) == 0) return;
  fprintf(stderr, "refused: %s\n", reply);
  exit(1);
}

static int open_tunnel(void) {
  int fd = tcp_socket();
  struct timeval patience = {.tv_sec = 60};
  setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  if (connect(fd, (struct sockaddr *)&address, sizeof address)) die("connect");
  if (*connect_head) ask_proxy(fd);
  if (!greet(fd)) die("no answer to the hello");
  return fd;
}

static void exchange(int fd) {
  if (!send_request(fd, request)) die("request cut short");
  if (!read_reply(fd, request)) die("no whole reply");
  completed++;
}

static void *reuse(void *unused) {
  int fd = open_tunnel();
  do exchange(fd);
  while (now() < deadline);
  hang_up(fd);
  return unused;
}

static void *fresh(void *unused) {
  do {
    int fd = open_tunnel();
    exchange(fd);
    hang_up(fd);
  } while (now() < deadline);
  return unused;
}

static void hold(int clients) {
  while (clients-- > 0) {
    if (!send_request(open_tunnel(), request)) die("request cut short");
  }
  puts("held");
  fflush(stdout);
  while (getchar() != EOF) continue;
}

static void race(void *(*client)(void *), int clients, double seconds) {
  pthread_t threads[clients];
  double start = now();
  deadline = start + seconds;
  for (int index = 0; index < clients; index++) threads[index] = start_thread(client);
  for (int index = 0; index < clients; index++) pthread_join(threads[index], NULL);
  printf("%ld %f\n", completed, now() - start);
}

int main(int argc, char **argv) {
  if (argc != 9) return 2;
  const char *target = argv[3], *mode = argv[4];
  prepare_client(argv[1]);
  address = parse_address(argv[2]);
  if (strcmp(target, "-") != 0) {
    snprintf(connect_head, sizeof connect_head, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n", target, target);
  }
  request = (struct request){.up = atol(argv[7]), .down = atol(argv[8]), .last = strcmp(mode, "fresh") == 0};
  allow_many_sockets();
  if (strcmp(mode, "hold") == 0) hold(atoi(argv[5]));
  else race(request.last ? fresh : reuse, atoi(argv[5]), atof(argv[6]));
}
