// Makes each call that the seccomp profile has an opinion on, and prints "name=ok" or "name=ERRNO".
#define _GNU_SOURCE
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define UPPER (1L << 32)

static void report(const char *name, long result) {
  printf("%s=%s\n", name, result >= 0 ? "ok" : strerrorname_np(errno));
}

static long clone_with(long flags) {
  long pid = syscall(SYS_clone, flags | SIGCHLD, 0, 0, 0, 0);
  if (pid == 0) _exit(0);
  return pid;
}

int main(void) {
  int pair[2];
  char bytes[128] = {0};
  report("unix", socket(AF_UNIX, SOCK_STREAM, 0));
  report("inet", socket(AF_INET, SOCK_STREAM, 0));
  report("netlink", socket(AF_NETLINK, SOCK_RAW, 0));
  report("pair", socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
  report("clone", clone_with(0));
  report("alg", socket(AF_ALG, SOCK_SEQPACKET, 0));
  report("algUpper", syscall(SYS_socket, AF_ALG | UPPER, SOCK_SEQPACKET, 0));
  report("algPair", socketpair(AF_ALG, SOCK_SEQPACKET, 0, pair));
  report("vsock", socket(AF_VSOCK, SOCK_STREAM, 0));
  report("vsockUpper", syscall(SYS_socket, AF_VSOCK | UPPER, SOCK_STREAM, 0));
  report("ioUring", syscall(SYS_io_uring_setup, 1, bytes));
  report("clone3", syscall(SYS_clone3, 0, 0));
  report("cloneUser", clone_with(CLONE_NEWUSER));
  report("unshareUser", unshare(CLONE_NEWUSER));
  report("keyctl", syscall(SYS_keyctl, -1));
  report("tiocsti", ioctl(pair[0], TIOCSTI, bytes));
  report("tiocstiUpper", syscall(SYS_ioctl, pair[0], TIOCSTI | UPPER, bytes));
  report("tioclinux", ioctl(pair[0], TIOCLINUX, bytes));
  report("fionread", ioctl(pair[0], FIONREAD, bytes));
#ifdef __x86_64__
  int status;
  pid_t child = fork();
  if (child == 0) {
    int call = 20; // getpid in the 32-bit ABI
    __asm__ volatile("int $0x80" : "+a"(call));
    _exit(0);
  }
  waitpid(child, &status, 0);
  printf("otherAbi=%s\n", WIFSIGNALED(status) ? "killed" : "ok");
#endif
  return 0;
}
