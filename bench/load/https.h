// HTTP/1.1 over real TLS, for a proxy that opens it. A request holds the key in the variable KEY, and the origin hangs up
// on any other key. The client verifies nothing and resumes no session. Both ends read and write many records in one
// system call, so that they cost less than the proxy between them.
#include <openssl/ssl.h>
#include <signal.h>

#include "sockets.h"

#define BATCH_BYTES (128 << 10)

static SSL_CTX *context;
static const char *server_name;
static char authorization[300];
// A thread has one connection at a time.
static __thread SSL *tls;
static __thread char input[16384 + 1];

static inline void prepare(const SSL_METHOD *method) {
  if (!getenv("KEY")) die("KEY is not set");
  snprintf(authorization, sizeof authorization, "Bearer %s\r\n", getenv("KEY"));
  signal(SIGPIPE, SIG_IGN);
  context = SSL_CTX_new(method);
  SSL_CTX_set_read_ahead(context, 1);
  SSL_CTX_set_default_read_buffer_len(context, BATCH_BYTES);
}

static inline void start_tls(int fd) {
  BIO *batch = BIO_new(BIO_f_buffer());
  BIO_set_write_buffer_size(batch, BATCH_BYTES);
  tls = SSL_new(context);
  SSL_set_bio(tls, BIO_new_socket(fd, BIO_NOCLOSE), BIO_push(batch, BIO_new_socket(fd, BIO_NOCLOSE)));
}

// Ends `head`, which must have room for that, and sends it with a body of `bytes`.
static inline bool send_message(char *head, size_t bytes, bool last) {
  char *end = head + strlen(head);
  end += sprintf(end, "Content-Length: %zu\r\n%s\r\n", bytes, last ? "Connection: close\r\n" : "");
  if (SSL_write(tls, head, end - head) <= 0) return false;
  for (; bytes > 0; bytes -= at_most_a_block(bytes)) {
    if (SSL_write(tls, block, at_most_a_block(bytes)) <= 0) return false;
  }
  return BIO_flush(SSL_get_wbio(tls)) > 0;
}

// Reads until `input` holds a whole head, as a string. Returns how much of the body came with it, or -1.
static inline long read_head(void) {
  for (int length = 0, got; (got = SSL_read(tls, input + length, sizeof input - 1 - length)) > 0;) {
    input[length += got] = 0;
    char *end = strstr(input, "\r\n\r\n");
    if (!end) continue;
    end[2] = 0;
    return input + length - (end + 4);
  }
  return -1;
}

static inline bool read_body(long bytes) {
  for (int got; bytes > 0; bytes -= got) {
    if ((got = SSL_read(tls, input, sizeof input)) <= 0) return false;
  }
  return bytes == 0;
}

static inline void prepare_client(const char *name) {
  server_name = name;
  prepare(TLS_client_method());
}

static inline bool greet(int fd) {
  start_tls(fd);
  return SSL_set_tlsext_host_name(tls, server_name) && SSL_connect(tls) == 1;
}

static inline bool send_request(int, struct request request) {
  char head[1024];
  sprintf(head, "%s /%u/%u/%u HTTP/1.1\r\nHost: %s\r\nUser-Agent: load\r\nAccept: */*\r\nAuthorization: %s",
          request.up > 0 ? "POST" : "GET", request.up, request.down, request.last, server_name, authorization);
  return send_message(head, request.up, request.last);
}

static inline bool read_reply(int, struct request request) {
  long early = read_head();
  return early >= 0 && strncmp(input, "HTTP/1.1 200", 12) == 0 && read_body(request.down - early);
}

static inline void hang_up(int fd) {
  SSL_shutdown(tls);
  SSL_free(tls);
  close(fd);
}

static inline void prepare_origin(char **files) {
  prepare(TLS_server_method());
  if (!SSL_CTX_use_certificate_chain_file(context, files[0])) die("certificate");
  if (!SSL_CTX_use_PrivateKey_file(context, files[1], SSL_FILETYPE_PEM)) die("key");
}

static inline void serve(int fd) {
  start_tls(fd);
  if (SSL_accept(tls) != 1) return;
  struct request request = {0};
  for (long early; !request.last && (early = read_head()) >= 0;) {
    char head[256] = "HTTP/1.1 200 OK\r\nContent-Type: application/octet-stream\r\n";
    if (sscanf(input, "%*s /%u/%u/%u", &request.up, &request.down, &request.last) != 3) return;
    if (!strstr(input, authorization) || !read_body(request.up - early)) return;
    if (!send_message(head, request.down, request.last)) return;
  }
}
