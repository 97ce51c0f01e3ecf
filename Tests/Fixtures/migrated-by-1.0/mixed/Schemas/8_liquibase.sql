--liquibase formatted sql
--changeset a:1 context:test
CREATE TABLE tested (a);
--rollback DROP TABLE tested;
