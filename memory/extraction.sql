-- Which messages wait to be read for facts, and when they are read.

create view messages_to_extract as
    select t.user_id, m.* from shown_messages m join threads t on t.id = m.thread
    where extraction in ('pending', 'set_aside');

-- The first of a user's messages that wait to be read: imported ones by their time, then live ones as they were stored.
-- It goes thread by thread, since the planner cannot know how many wait, and might read those of all users.
create function first_to_extract(_user text, _limit integer) returns setof shown_messages language plpgsql stable
rows 40 set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
begin
    return query
    select m.* from (
        select waiting.* from threads t, lateral (
            select thread, seq, case when run is null then at end as imported_at from messages
            where thread = t.id and extraction = 'pending' and not hidden offset 0) waiting
        where t.user_id = _user order by imported_at, seq) waiting,
        lateral (select * from shown_messages where (thread, seq) = (waiting.thread, waiting.seq) offset 0) m
    order by imported_at, waiting.seq limit _limit;
end $$;

-- The flags debounce. A job lowers its flag before it reads, so nothing that commits later is missed.
-- It reads all of a user's threads under one lock, so any project's worker may take it.
-- A call's instructions cost far more than a message, so by default the job is put off for long, and brought forward
-- when there is a reason.
create function queue_extraction(_user text) returns void language plpgsql as $$
begin
    update users set extraction_queued = true where id = _user and not extraction_queued;
    if found then
        perform defer_job('extract_facts', jsonb_build_object('user', _user), 'facts:' || _user,
                          coalesce((select extraction_delay from installation), interval '10 minutes'));
    end if;
end $$;

-- A job that has failed keeps its pause.
create function hurry_extraction(_user text) returns void language plpgsql as $$
begin
    update procrastinate_jobs set scheduled_at = now()
    where lock = 'facts:' || _user and status = 'todo' and attempts = 0 and scheduled_at > now();
end $$;

-- For users who have gone quiet, or have begun another thread, whose window lacks what they have just said. The latter
-- still gather for two minutes, or an application that opens a thread for each message would pay a call for each.
create function hurry_finished_chats() returns void language plpgsql as $$
begin
    update procrastinate_jobs set scheduled_at = now() where id in (
        select id from procrastinate_jobs j
        where task_name = 'extract_facts' and status = 'todo' and attempts = 0 and scheduled_at > now()
          and (select extraction_delay is null from installation)
          and (select count(*) = 0 or max(created_at) > j.scheduled_at - interval '10 minutes'
                                      and j.scheduled_at < now() + interval '8 minutes'
               from threads where user_id = j.args ->> 'user' and updated_at > now() - interval '2 minutes')
        for update skip locked);
end $$;

-- Have those of these messages read for facts that are the user's own remembered words, and have not been read.
-- Without the settings, Postgres would plan anew for every turn, which costs more than the work.
create function extract_messages(_user text, _thread bigint, _ids text[]) returns void language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
declare
    _urgent boolean;
begin
    with marked as (
        update messages m set extraction = 'pending'
        where thread = _thread and id = any(_ids) and role = 'user' and extraction = 'skipped'
          and not details ?| '{aside,refused}'
          and (select memory = 'on' and status = 'live' from turns where id = m.turn)
        returning left(content, 2000) as content)
    -- The very next reply, in any thread, could do harm without an allergy, or be wrong without a move or a new rule.
    select bool_or(content ~* 'allergic|allerg(y|ies) to|\mmoved to|from now on|过敏|搬到|从现在起|以后都')
    into _urgent from marked;
    if _urgent is not null then
        perform queue_extraction(_user);
    end if;
    if _urgent and (select extraction_delay is null from installation) then
        perform hurry_extraction(_user);
    end if;
end $$;

-- Recall shows a message under its `name`, so that is where a turn of role-play says that it is not real.
create function mark_fiction(_thread bigint) returns void language plpgsql as $$
begin
    update memories set name = role || ' (fiction, not real)'
    where thread = _thread and kind = 'message' and name is distinct from role || ' (fiction, not real)'
      and (message_id in (
          select id from messages where thread = _thread and turn in (
              select turn from messages where thread = _thread and extraction = 'fiction'))) is true;
end $$;
