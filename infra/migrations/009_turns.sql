-- Turns and agents. Functions, views and triggers leave the migrations: each now lives in a .sql file beside its owner.

drop view messages_to_extract, fact_memories, unasked_messages;
drop function as_message, append_messages, defer_job, store_memories, raise_memory_version, memory_updated,
    memories_deleted, queue_extraction, queue_summary, as_fact, publish_facts, choose_profile, mark_outdated,
    drop_fact_sources, thread_deleted, hide_with_its_turn, drop_hidden_memories, drop_checkpoints, thread_status,
    hold_run, thread_background, user_hash, spend_tokens, admit, begin_run, open_turn, open_interrupt, store_work,
    commit_leg, begin_action, rejected_thrice, refresh_lessons, drop_deleted_lessons, drop_hidden_lessons,
    keep_erased_actions, note_removed_chunks, as_document, queue_indexing, put_document, remove_documents,
    exchanges_ending_with, state_after, news_before, record_exchange cascade;

-- What those files have created, so that it can be dropped before they are applied again.
create table routines (
    kind text check (kind in ('function', 'view')),
    name text,
    checksum text not null,
    primary key (kind, name)
);

alter table threads
    add column agent text not null default 'default',
    -- The project that last took a message here. Only its nodes do this thread's work. Null until one claims it.
    add column project text;

-- A user's message or a piece of news, with all that answers it.
create table turns (
    id bigint generated always as identity primary key,
    thread bigint not null references threads on delete cascade,
    -- The turn that it follows. A turn and the one that replaces it have the same parent.
    parent bigint,
    agent text not null default 'default',
    memory text not null default 'on' check (memory in ('on', 'read_only', 'off')),
    -- replaced: the user has edited or retried it. refused: the provider's filter refused its message.
    status text not null default 'live' check (status in ('live', 'replaced', 'refused'))
);
create index on turns (thread, id);

-- Each stored message gets its turn. A user's message or a piece of news opens one, as does a thread's first message.
-- This is done by sorting, with no lookup for each row, so that a very long thread costs no more than many short ones.
create temporary table placed on commit drop as
with marked as (
    select thread, seq, role, coalesce(details ->> 'memory', 'on') as memory, details ? 'tool_calls' as calls,
           role in ('user', 'system') or lag(seq) over in_thread is null as opens,
           max(seq) filter (where role = 'user') over in_thread as last_asked,
           -- A run that a decision began has tools' results and no opening message.
           bool_or(role = 'tool') over in_run and not bool_or(role in ('user', 'system')) over in_run as resumed
    from messages window in_thread as (partition by thread order by seq), in_run as (partition by thread, run)),
numbered as (
    select *, count(*) filter (where opens) over (order by thread, seq) as latest,
           first_value(memory) over (partition by thread, last_asked order by seq) as asked_in
    from marked)
select thread, seq,
       -- What follows a decision belongs to the turn that asked for it, even if the user has written since.
       coalesce(case when resumed or role = 'tool' then max(latest) filter (where calls and not resumed)
                                                        over (partition by thread order by seq) end, latest) as turn,
       -- Whatever was said after a user's message was at least as private as that message.
       greatest(array_position('{on,read_only,off}', memory), array_position('{on,read_only,off}', asked_in)) as privacy
from numbered;
analyze placed;

insert into turns (id, thread, parent, memory) overriding system value
select turn, thread, lag(turn) over (partition by thread order by turn), (array['on', 'read_only', 'off'])[max(privacy)]
from placed group by thread, turn;
select setval(pg_get_serial_sequence('turns', 'id'), (select coalesce(max(id), 0) + 1 from turns), false);

drop index messages_thread_seq_idx;
alter table messages add column turn bigint, alter column extraction set default 'skipped';
update messages m set
    turn = placed.turn,
    -- A pending message is now always one that is to be read.
    extraction = case when extraction in ('pending', 'set_aside') and (role <> 'user' or details ->> 'memory' <> 'on')
                      then 'skipped' else extraction end,
    details = details - 'memory'
from placed where (placed.thread, placed.seq) = (m.thread, m.seq);
alter table messages alter column turn set not null, add foreign key (turn) references turns on delete cascade;
create index on messages (turn);
create index on messages (thread, seq) where extraction in ('pending', 'set_aside') and not hidden;
analyze turns, messages;

-- The turn that a run answers. One that goes on after a decision is as private as all that the user wrote meanwhile.
alter table runs rename column leg to invocation;
alter table runs add column turn bigint;
update runs r set turn = m.turn from messages m
where r.status = 'running' and m.thread = r.thread
  and m.id = coalesce(r.invocation #>> '{message,id}', r.invocation #>> '{paused,id}');
update turns t set memory = (
    select memory from turns where thread = t.thread and id >= t.id
    order by array_position('{on,read_only,off}', memory) desc limit 1)
where id in (select turn from runs where status = 'running');

-- The turn that waits at an interrupt, or whose draft an operator has answered.
alter table interrupts add column turn bigint;
update interrupts i set turn = (
    select turn from messages m where m.thread = i.thread and (
        m.id = i.details #>> '{message,id}' or i.details ? 'draft' and m.details ->> 'notice' = 'person_coming')
    order by seq desc limit 1)
where closed_at is null;
update interrupts i set turn = m.turn from messages m
where i.closed_at is not null and (m.thread, m.seq) = (i.thread, (i.details ->> 'answered_after')::bigint);

-- A checkpoint belongs to its turn. A thread's last one is of use only if something waits at it.
create temporary table parked on commit drop as
select distinct on (thread) thread::text, turn from (
    select thread, turn, 0 as rank from runs where status = 'running' and invocation ? 'resume'
    union all
    select thread, turn, case kind when 'approval' then 1 else 2 end from interrupts
    where closed_at is null and turn is not null and (kind = 'approval' or not details ? 'answer')) waiting
order by thread, rank;
delete from checkpoints where thread_id not in (select thread from parked);
delete from checkpoint_writes where thread_id not in (select thread from parked);
update checkpoints set thread_id = 'turn-' || turn from parked where thread_id = thread;
update checkpoint_writes set thread_id = 'turn-' || turn from parked where thread_id = thread;

-- Replies, episodes, approval grants and documents stay with their agent.
alter table memories add column agent text not null default 'default';
alter table standing_rules
    add column agent text not null default 'default',
    drop constraint standing_rules_user_id_tool_thread_key,
    add unique nulls not distinct (user_id, agent, tool, thread);
