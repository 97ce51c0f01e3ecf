#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>

#include "CCofferShims.h"

enum { deepest_wipe = 256 * 1024, shallow_wipe = 64 * 1024, headroom = 32 * 1024 };

static _Thread_local uintptr_t stack_floor;
static _Thread_local void *slot;
static _Thread_local bool must_not_wait, has_refused_to_wait;

// `memcpy` leaves what it copied in the vector registers, and the next function that is linked lazily
// saves them all on the stack.
__attribute__((noinline, zero_call_used_regs("all"))) static void clear_common_registers(void) {
  __asm__ volatile("");
}

#ifdef __x86_64__
__attribute__((noinline, target("avx512f"))) static void clear_avx512_registers(void) {
  __asm__ volatile(".irp n,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
                   "vpxord %zmm\\n, %zmm\\n, %zmm\\n\n"
                   ".endr");
}
#endif

static void clear_registers(void) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) clear_avx512_registers();
#endif
  clear_common_registers();
}

// The caller's thread may have a small stack, so the depth is bounded by what is really left.
static size_t available_depth(size_t limit) {
  if (stack_floor == 0) {
    pthread_attr_t attributes;
    void *lowest;
    size_t size;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return 0;
    if (pthread_attr_getstack(&attributes, &lowest, &size) == 0) stack_floor = (uintptr_t)lowest;
    pthread_attr_destroy(&attributes);
  }
  uintptr_t here = (uintptr_t)__builtin_frame_address(0);
  if (stack_floor == 0 || here < stack_floor + headroom) return 0;
  size_t depth = here - stack_floor - headroom;
  return depth < limit ? depth : limit;
}

__attribute__((noinline)) static void wipe(size_t limit) {
  clear_registers();
  size_t depth = available_depth(limit);
  explicit_bzero(alloca(depth), depth);
}

// Each frame has a return address, and SQLite's largest takes 8.5 KiB. So a longer stretch of zeros is beyond them all.
__attribute__((noinline)) void coffer_wipe_used_stack(void) {
  enum { step = 2 * 1024, clean_stretch = 12 * 1024 };
  static const char zeros[step];
  clear_registers();
  size_t depth = available_depth(shallow_wipe);
  char *area = alloca(depth);
  // To the compiler, the area has no contents yet.
  __asm__ volatile("" : "+r"(area) : : "memory");
  for (size_t clean = 0; clean < clean_stretch && depth >= step; depth -= step) {
    char *part = area + depth - step;
    clean = memcmp(part, zeros, step) == 0 ? clean + step : 0;
    if (clean == 0) explicit_bzero(part, step);
  }
}

void coffer_wipe_stack(void) { wipe(deepest_wipe); }
void coffer_wipe_near_stack(void) { wipe(shallow_wipe); }

void coffer_allow_waiting(bool is_allowed) {
  must_not_wait = !is_allowed;
  has_refused_to_wait = false;
}

bool coffer_may_wait(void) { return !(has_refused_to_wait = must_not_wait); }

bool coffer_has_refused_to_wait(void) { return has_refused_to_wait; }

void *coffer_thread_slot(void) { return slot; }

void coffer_set_thread_slot(void *value) { slot = value; }
