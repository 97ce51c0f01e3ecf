CREATE TABLE prose (a);
-- migrate down
DROP TABLE prose; /* never closed
