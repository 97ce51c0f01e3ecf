CREATE TABLE log (entry);
INSERT INTO log VALUES ('${owner}');
