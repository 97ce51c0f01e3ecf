CREATE TABLE unmarked (a);
-- coffer:table cards
-- coffer:retain 30 days after made
-- migrate:down
DROP TABLE unmarked;