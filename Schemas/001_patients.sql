-- migrate:up

-- Who the pharmacy's customers are: other people's personal data.
-- coffer:class sensitive
-- coffer:subject id
CREATE TABLE patients (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL,
  born TEXT,
  phone TEXT
);

-- The catalogue is reference data, and stays on the screen while the kiosk is locked.
-- coffer:class consumer-grade
CREATE TABLE medicines (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL UNIQUE,
  price_cents INTEGER NOT NULL CHECK (price_cents >= 0)
);

-- Who takes what is health data.
-- coffer:class highly-sensitive
-- coffer:retain 730 days after issued_at
-- coffer:subject patient_id
CREATE TABLE prescriptions (
  id INTEGER PRIMARY KEY,
  patient_id INTEGER NOT NULL REFERENCES patients (id) ON DELETE CASCADE,
  medicine_id INTEGER NOT NULL REFERENCES medicines (id),
  dose TEXT NOT NULL,
  issued_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);
CREATE INDEX prescriptions_by_patient ON prescriptions (patient_id);
CREATE INDEX prescriptions_by_medicine ON prescriptions (medicine_id);

CREATE VIEW medication AS
SELECT patients.name AS patient, medicines.name AS medicine, dose
FROM prescriptions
JOIN patients ON patients.id = patient_id
JOIN medicines ON medicines.id = medicine_id;

-- migrate:down
DROP VIEW medication;
DROP TABLE prescriptions;
DROP TABLE medicines;
DROP TABLE patients;
