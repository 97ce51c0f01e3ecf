CREATE TABLE cut (a);
-- migrate:down
DROP TABLE cut;
