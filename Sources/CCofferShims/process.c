#define _GNU_SOURCE
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "CCofferShims.h"

bool coffer_is_dumpable(void) { return prctl(PR_GET_DUMPABLE, 0, 0, 0, 0) != 0; }

bool coffer_make_undumpable(void) { return prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0; }

int coffer_accept(int listener) { return accept4(listener, NULL, NULL, SOCK_CLOEXEC); }
