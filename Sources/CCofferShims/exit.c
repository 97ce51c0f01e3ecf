// `exit` tears OpenSSL and SQLCipher down while other threads run on. A thread inside SQLite then crashes,
// or encrypts a page with a key that has been freed, and writes it. So a handler that runs before theirs
// stops every other thread at the next point where it is not encrypting. To the files that is a kill,
// which they are built to survive.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include "../CSQLCipher/shim.h"
#include "CCofferShims.h"

// A thread may be stuck in an application's SQL function, or on a disk. It can write nothing afterwards.
enum { longest_wait_ms = 3000, counter_count = 64 };

/// How many threads are inside SQLite. Threads take different counters, so that reads share no cache line.
static struct {
  _Alignas(64) atomic_int threads;
} counters[counter_count];
static atomic_uint next_counter;
static atomic_bool is_exiting;
/// The process in which the counts are true. A forked child has them too, but none of the threads.
static _Atomic pid_t process;

static _Thread_local struct {
  atomic_int *counter;
  /// SQLite calls back into Coffer, which calls it again.
  int depth;
  bool is_the_one_exiting;
} thread;

void coffer_stop_if_exiting(void) {
  if (!atomic_load(&is_exiting) || thread.is_the_one_exiting) return;
  if (thread.depth > 0) atomic_fetch_sub(thread.counter, 1);
  for (;;) pause();
}

void coffer_enter_sqlite(void) {
  if (thread.counter == NULL) {
    thread.counter = &counters[next_counter++ % counter_count].threads;
    process = getpid();
  }
  // Counted first, so that the handler sees this thread or this thread sees the flag.
  if (thread.depth++ == 0) atomic_fetch_add(thread.counter, 1);
  coffer_stop_if_exiting();
}

void coffer_leave_sqlite(void) {
  if (--thread.depth == 0) atomic_fetch_sub(thread.counter, 1);
}

static int other_threads_inside(void) {
  int total = thread.depth > 0 ? -1 : 0;
  for (int index = 0; index < counter_count; index++) total += atomic_load(&counters[index].threads);
  return total;
}

static void stop_other_threads(void) {
  thread.is_the_one_exiting = true;
  atomic_store(&is_exiting, true);
  if (getpid() != process) return;
  for (int waited = 0; waited < longest_wait_ms && other_threads_inside() > 0; waited++) usleep(1000);
}

// Handlers run last to first. This one is registered before `main`, so that an application's own handlers can
// still use a vault, and after the libraries' own. OpenSSL would register one at the first key, unless it is
// told before to register none. SQLCipher has one from 4.7 on, and registers it as SQLite starts.
__attribute__((constructor)) static void register_handler(void) {
  enum { openssl_init_no_atexit = 0x00080000, sqlite_of_sqlcipher_4_7 = 3049000 };
  int (*start_openssl)(uint64_t, const void *) = dlsym(RTLD_DEFAULT, "OPENSSL_init_crypto");
  if (start_openssl != NULL) start_openssl(openssl_init_no_atexit, NULL);
  if (sqlite3_libversion_number() >= sqlite_of_sqlcipher_4_7) sqlite3_initialize();
  atexit(stop_other_threads);
}
