#define SQLITE_HAS_CODEC 1
#include <sqlcipher/sqlite3.h>

// SQLCipher 4.5.6 is built on SQLite 3.44.2. Version 3 writes another file format.
#if SQLITE_VERSION_NUMBER < 3044002
#error "Coffer needs SQLCipher 4.5.6 or later. Run `make setup`; on Debian 12 it installs libsqlcipher-dev from bookworm-backports."
#endif
