-- migrate:up

-- Needed at boot, before anyone has typed the passphrase.
-- coffer:class consumer-grade
-- coffer:protection none
CREATE TABLE settings (
  name TEXT PRIMARY KEY,
  value TEXT NOT NULL
) WITHOUT ROWID;

-- Where the kiosk has stood. It goes on recording while locked.
-- coffer:class consumer-grade
-- coffer:retain 30 days after recorded_at
CREATE TABLE location_log (
  id INTEGER PRIMARY KEY,
  latitude REAL NOT NULL,
  longitude REAL NOT NULL,
  recorded_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);

-- migrate:down
DROP TABLE location_log;
DROP TABLE settings;
