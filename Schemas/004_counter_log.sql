-- migrate:up

-- What happens at the counter says who came, and when. The kiosk must go on recording it while it
-- is locked, and must not be able to read it back until it is unlocked.
-- coffer:class sensitive
-- coffer:protection complete-unless-open
-- coffer:retain 365 days after at
-- coffer:subject patient_id
CREATE TABLE counter_log (
  id INTEGER PRIMARY KEY,
  event TEXT NOT NULL,
  patient_id INTEGER REFERENCES patients (id) ON DELETE CASCADE,
  at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);
CREATE INDEX counter_log_by_patient ON counter_log (patient_id);

-- migrate:down
DROP TABLE counter_log;
