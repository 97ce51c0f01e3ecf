-- +goose Up
-- +goose ENVSUB ON
INSERT INTO notes VALUES ('${HOME}');
-- +goose Down
DELETE FROM notes WHERE body = '${HOME}';
