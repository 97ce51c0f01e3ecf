-- coffer:class sensitive
-- coffer:subject id
CREATE TABLE people (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, initial AS (substr(name, 1, 1)));
CREATE INDEX people_by_name ON people (name);
-- coffer:class highly-sensitive
-- coffer:retain 90 days after made
-- coffer:subject person
CREATE TABLE cards (person INTEGER REFERENCES people ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED, number TEXT, made TEXT);
-- coffer:class highly-sensitive
-- coffer:protection complete-unless-open
-- coffer:retain forever
CREATE TABLE readings (id INTEGER PRIMARY KEY, value);
-- coffer:class sensitive
-- coffer:protection complete-unless-open
CREATE TABLE visits (person INTEGER DEFAULT 0 REFERENCES people ON UPDATE SET DEFAULT);
-- coffer:class sensitive
-- coffer:protection until-first-unlock
CREATE VIRTUAL TABLE letters USING fts5(body);
-- coffer:class sensitive
-- coffer:protection none
-- coffer:accept-risk needed at boot
-- coffer:subject person of people
CREATE TABLE contacts (name TEXT PRIMARY KEY, person) WITHOUT ROWID;
-- coffer:class consumer-grade
-- coffer:protection complete
-- coffer:allow card-number in code
CREATE TABLE parcels (code TEXT) STRICT;
-- coffer:class consumer-grade
-- coffer:protection complete-unless-open
-- coffer:backup exclude
CREATE TABLE cache (a);
-- coffer:class consumer-grade
CREATE TABLE tally (initial TEXT);
-- coffer:class consumer-grade
-- coffer:protection none
CREATE TABLE settings (a);
CREATE VIEW payers AS SELECT name, number FROM people JOIN cards ON person = id;
-- coffer:declassify an initial names nobody
CREATE TRIGGER counting AFTER INSERT ON people BEGIN INSERT INTO tally VALUES (NEW.initial); END;