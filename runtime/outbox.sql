-- Queueing for the message webhook. Triggers do it, so it happens in whichever transaction stores the thing itself.

-- The caller has locked the user, so a thread's rows are committed in the order of `seq`.
create function queue_outgoing(_thread bigint, _turn bigint, _type text, _subject text) returns void
language plpgsql as $$
declare
    _agent text;
begin
    select coalesce((select agent from turns where id = _turn), t.agent) into _agent
    from outbox_projects p join threads t on coalesce(t.project = p.project, true) where t.id = _thread;
    if found then
        -- The lock keeps the row ahead in place until ours can be seen, so that its removal makes ours due.
        perform from outbox where thread = _thread order by seq desc limit 1 for key share;
        insert into outbox (thread, type, subject, agent, due_at)
        values (_thread, _type, _subject, _agent, case when not found then now() end);
    end if;
end $$;

-- Remove a thread's first row, and make the next one due.
create function finish_outgoing(_thread bigint, _seq bigint) returns void language plpgsql as $$
begin
    -- The thread before its rows, in the order of a deletion.
    perform from threads where id = _thread for key share;
    delete from outbox where (thread, seq) = (_thread, _seq);
    if found then
        update outbox set due_at = now()
        where (thread, seq) = (_thread, (select min(seq) from outbox where thread = _thread));
    end if;
end $$;

create function queue_outgoing_row() returns trigger language plpgsql as $$
begin
    perform queue_outgoing(new.thread, new.turn, tg_argv[0], new.id);
    return null;
end $$;

-- An imported message has no run, and an agent that runs elsewhere delivers its own replies.
create trigger outbox_message after insert on messages for each row
when (new.role = 'assistant' and new.run <> 'outside' and new.content <> '')
execute function queue_outgoing_row('message.created');

create trigger outbox_failure after update of status on runs for each row
when (new.status = 'failed' and old.status <> 'failed') execute function queue_outgoing_row('run.failed');

create trigger outbox_approval after insert on interrupts for each row
when (new.kind = 'approval' and new.closed_at is null) execute function queue_outgoing_row('approval.requested');

create trigger outbox_closing after update of closed_at on interrupts for each row
when (new.kind = 'approval' and old.closed_at is null and new.closed_at is not null)
execute function queue_outgoing_row('approval.closed');

-- The `approval` of an `approval.closed` delivery. An operator's id is not the user's to see.
create function closing_of(_interrupt text) returns jsonb language sql stable as $$
    select jsonb_build_object(
        'interrupt_id', id, 'approver', approver, 'closed_by', split_part(closed_by, ':', 1),
        'decisions', array(select decision from actions a
                           where split_part(i.closed_by, ':', 1) in ('user', 'operator') and a.thread = i.thread
                             and message_id = i.details #>> '{message,id}'
                             and i.details -> 'calls' @> to_jsonb(position) order by position))
    from interrupts i where id = _interrupt
$$;

-- A deleted thread's queue goes, except that a receiver must learn to take an approval's buttons away. The rows ahead
-- of such a closing stay for the order's sake, and are skipped. They hold only ids, and outlast even an erasure.
create function keep_closings() returns trigger language plpgsql as $$
begin
    -- An erasure deletes threads whose approvals are still open.
    update interrupts set closed_at = now(), closed_by = 'withdrawn'
    where thread = old.id and kind = 'approval' and closed_at is null;
    delete from outbox where thread = old.id
      and seq > (select coalesce(max(seq), 0) from outbox where thread = old.id and type = 'approval.closed');
    update outbox set user_id = old.user_id, thread_name = old.name, project = old.project,
                      closing = case when type = 'approval.closed' then closing_of(subject) end
    where thread = old.id;
    return old;
end $$;

create trigger keep_closings before delete on threads for each row execute function keep_closings();

-- Every turn would pay for the first two triggers, so they are off until a project needs them.
-- The timeout is under Postgres's wait for a deadlock: if a turn and this get in each other's way, this gives up.
create function switch_outbox() returns void language plpgsql set lock_timeout = '200ms' as $$
declare
    _needed boolean;
    _trigger record;
begin
    lock table outbox_projects in share row exclusive mode;
    _needed := exists (select from outbox_projects);
    for _trigger in
        select tgrelid::regclass as on_table, tgname from pg_trigger
        where (tgrelid, tgname) in (('messages'::regclass, 'outbox_message'), ('runs'::regclass, 'outbox_failure'))
          and (tgenabled <> 'D') <> _needed
    loop
        execute format('alter table %s %s trigger %I',
                       _trigger.on_table, case when _needed then 'enable' else 'disable' end, _trigger.tgname);
    end loop;
end $$;

select switch_outbox();
