-- The closing of an approval is still delivered after its thread has been deleted, or its user erased.

-- The new columns are set at that deletion, with what the row can then no longer look up. `keep_closings` in
-- runtime/outbox.sql takes the place of the cascade.
alter table outbox drop constraint outbox_thread_fkey,
    add column user_id text,
    add column thread_name text,
    add column project text,
    add column closing jsonb;
