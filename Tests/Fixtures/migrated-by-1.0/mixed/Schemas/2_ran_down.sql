INSERT INTO notes VALUES ('both ways');

-- Down
DELETE FROM notes WHERE rowid = (SELECT max(rowid) FROM notes);
