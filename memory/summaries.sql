-- When a thread's summary is written, and what summaries and episodes are written from.

-- With 0, it only goes on with what is due already, such as a rebuild. That waits a little for the user's extraction if
-- one is running, since each of its batches may change a fact, and would have the same turns read once more.
create function queue_summary(_thread bigint, _through bigint) returns void language plpgsql as $$
begin
    insert into summaries as s (thread, summary_due) select _thread, _through where _through > 0
    on conflict (thread) do update set summary_due = _through where s.summary_due < _through;
    update summaries set summary_queued = true where thread = _thread and summary_due > summary_read and not summary_queued;
    if found then
        perform defer_job('summarize_thread', jsonb_build_object('thread', _thread), 'summary:' || _thread, (
            select interval '30 seconds' from procrastinate_jobs
            where _through = 0 and lock = 'facts:' || (select user_id from threads where id = _thread)
              and status = 'doing'), _thread);
    end if;
end $$;

-- The extraction has ended. A job that has failed keeps its pause.
create function hurry_summaries(_user text) returns void language plpgsql as $$
begin
    update procrastinate_jobs set scheduled_at = now()
    where status = 'todo' and attempts = 0 and scheduled_at > now() and lock = any(array(
        select 'summary:' || id from threads t
        where user_id = _user and (select summary_queued from summaries where thread = t.id)));
end $$;

-- The next two run for every conversation. Their settings keep one plan, since planning costs more than the work.

-- What a user's message said that is no longer true.
create function ended_in(_thread bigint, _message text) returns jsonb language plpgsql stable
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
begin
    return to_jsonb(array(
        select jsonb_build_object('value', f.value, 'quote', s.quote)
        from fact_sources s, lateral (select * from facts where id = s.fact offset 0) f
        where (s.thread, s.message_id) = (_thread, _message) and f.status not in ('current', 'proposed', 'merged')
          and not exists (select from fact_sources also, lateral (select * from facts where id = also.fact offset 0) present
                          where (also.thread, also.message_id) = (_thread, _message)
                            and present.lineage = f.lineage and present.status = 'current' offset 0)
        order by f.id));
end $$;

-- A refused message and a node's aside come without their text.
create function messages_to_summarize(_thread bigint, _first bigint, _last bigint, _limit integer) returns json
language plpgsql stable
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_sort = off set jit = off as $$
begin
    return to_json(array(select to_json(m) from (
        select seq, id, turn, run, memory, agent, role, at, outdated, retired, after_private,
               case when role = 'user' then ended_in(thread, id) end as ended,
               extraction = 'fiction' as fiction, details ? 'aside' as aside, details ->> 'timezone' as timezone,
               details ->> 'name' as name, details ->> 'status' as status,
               case when details ?| '{refused,aside}' then '' when role = 'user' then content
                    else left(content, 3000) end as content
        from shown_messages where thread = _thread and seq between _first and _last order by seq limit _limit) m));
end $$;
