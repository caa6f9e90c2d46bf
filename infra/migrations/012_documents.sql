-- Each agent has its own documents, and its own collection in Chroma. What was there belongs to the agent `default`.

alter table documents
    add column agent text not null default 'default',
    -- The project whose `docs` folder gave it last. Only that project's mirror removes it. Null until one claims it.
    add column project text,
    drop constraint documents_name_key,
    add unique (agent, name);
alter table chunks add column agent text not null default 'default';
alter table removed_chunks add column agent text not null default 'default';

-- Chroma's id of the collection that an agent's `chunks.embedded` speaks of.
create table document_collections (agent text primary key, id text);
insert into document_collections select 'default', collection from knowledge;
alter table knowledge drop column collection;
