-- The bytes of text that a search must read to check a match in this section.
alter table conversation_words add column size integer not null default 0;
