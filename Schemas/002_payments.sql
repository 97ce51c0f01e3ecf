-- migrate:up

-- coffer:class highly-sensitive
-- coffer:retain 90 days after created_at
-- coffer:subject patient_id
CREATE TABLE cards (
  id INTEGER PRIMARY KEY,
  patient_id INTEGER NOT NULL REFERENCES patients (id) ON DELETE CASCADE,
  number TEXT NOT NULL,
  created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);
CREATE INDEX cards_by_patient ON cards (patient_id);

-- The pickup queue is worked through while nobody is at the kiosk, so it stays open after the
-- first unlock.
-- coffer:class sensitive
-- coffer:protection until-first-unlock
-- coffer:subject patient_id
CREATE TABLE orders (
  id INTEGER PRIMARY KEY,
  patient_id INTEGER NOT NULL REFERENCES patients (id) ON DELETE CASCADE,
  card_id INTEGER REFERENCES cards (id) ON DELETE SET NULL,
  total_cents INTEGER NOT NULL,
  status TEXT NOT NULL DEFAULT 'placed' CHECK (status IN ('placed', 'ready', 'collected')),
  placed_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);
CREATE INDEX orders_by_patient ON orders (patient_id);
CREATE INDEX orders_by_card ON orders (card_id);

-- migrate:down
DROP TABLE orders;
DROP TABLE cards;
