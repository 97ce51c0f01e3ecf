#include <stdio.h>
#include <editline/readline.h>

// Swift 6 allows no access to a mutable global.
static inline void coffer_finish_line(void) { rl_done = 1; }
