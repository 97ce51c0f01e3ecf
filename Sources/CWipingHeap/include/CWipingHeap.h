// Linking this makes the whole process zero its heap memory as it frees it. The command line
// handles stored values as Swift strings, which nothing else would wipe.
#ifndef COFFER_WIPING_HEAP_H
#define COFFER_WIPING_HEAP_H
#endif
