-- The agent that ran a call, and for a background tool the context of its request, until it has ended.
alter table actions add column agent text not null default 'default', add column context jsonb;
