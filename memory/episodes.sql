-- When episodes are written, and how they are stored. A plain turn does nothing for them: a sweep finds its thread
-- once that is idle. The functions that every conversation meets keep one plan, which costs less than planning anew.

-- The newest first, so that the backlog of an upgrade or an import never delays a conversation that has just ended.
create function queue_idle_threads(_idle interval, _most integer) returns void language plpgsql as $$
declare
    _thread bigint;
begin
    for _thread in
        update threads set idle_at = updated_at where id = any(array(
            select id from threads
            where idle_at is distinct from updated_at and updated_at < now() - _idle and created_at < now() - _idle
            order by updated_at desc limit _most for no key update skip locked))
        returning id
    loop
        perform defer_job('write_episodes', jsonb_build_object('thread', _thread), 'episodes:' || _thread, null, _thread);
    end loop;
end $$;

-- What the agent has done can be recalled at once. A call's result is stored with the commit that has its message, and
-- the result of a background call comes as news.
create function record_result() returns trigger language plpgsql as $$
begin
    if exists (select from actions where thread = new.thread and message_id = regexp_replace(new.id, '-\d+$', ''))
       or new.role = 'system' and exists (select from episodes where thread = new.thread and unsettled) then
        perform defer_job('record_actions', jsonb_build_object('thread', new.thread), null, null, new.thread);
    end if;
    return null;
end $$;

create trigger record_result after insert on messages for each row
when (new.role in ('tool', 'system') and new.run is not null) execute function record_result();

create function record_late_outcome() returns trigger language plpgsql as $$
begin
    perform defer_job('record_actions', jsonb_build_object('thread', new.thread), null, null, new.thread);
    return null;
end $$;

create trigger record_late_outcome after update of status on actions for each row
when (new.status is distinct from old.status and (new.job is not null or old.status = 'unknown'))
execute function record_late_outcome();

-- An episode from an import or the first release names its first message, and has the time of its last. This gives it
-- its row in `episodes`, or deletes it if its messages have an episode already.
create function adopt_episodes(_thread bigint) returns void language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
declare
    _found record;
begin
    for _found in
        select e.id, e.thread, e.agent, e.at, strpos(E'\n' || e.text, E'\nActions: ') as actions_at,
               first.run is not null or (select extract_episodes from threads where id = e.thread) as uses_model,
               first.seq as first_seq, lead(first.seq) over (partition by e.thread order by first.seq) as next_seq,
               (select summarized_through from summaries
                where thread = e.thread and summarized_through >= first.seq) as through
        from memories e, lateral (select * from messages where (thread, id) = (e.thread, e.message_id) limit 1) first
        where e.thread = _thread and e.kind = 'summary' and not exists (select from episodes where memory = e.id offset 0)
    loop
        insert into episodes (thread, first_seq, last_seq, agent, memory, state, uses_model, unsettled)
        select _found.thread, _found.first_seq, last_seq, _found.agent, _found.id,
               case when _found.actions_at = 1 then 'due' else 'written' end, _found.uses_model, _found.actions_at = 0
        from (select coalesce(max(seq), _found.first_seq) as last_seq from messages
              where thread = _found.thread and seq between _found.first_seq and coalesce(_found.next_seq - 1, 1::bigint << 62)
                -- Imported messages often share one time.
                and (at < _found.at or at = _found.at and seq <= coalesce(_found.through, seq))) stretch
        where not exists (select from episodes e where thread = _found.thread
                          and e.first_seq <= stretch.last_seq and e.last_seq >= _found.first_seq);
        if not found then
            delete from memories where id = _found.id;
        end if;
    end loop;
end $$;

-- An import has stored a conversation, perhaps with episodes. With `_extract`, its stories may cost model calls.
create function import_episodes(_thread bigint, _extract boolean) returns void language plpgsql as $$
begin
    update threads set idle_at = null, extract_episodes = extract_episodes or _extract
    where id = _thread and (idle_at is not null or _extract);
    if _extract then
        update episodes set uses_model = true, state = 'due'
        where thread = _thread and not uses_model and state in ('due', 'written') and borrowed is not null;
    end if;
    perform adopt_episodes(_thread);
end $$;

-- An import adopts its episodes at once. The first release's wait until something needs them.
create function adopt_released_episodes(_threads bigint[]) returns void language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
begin
    perform adopt_episodes(t) from installation i, unnest(_threads) t
    where i.episodes_after > 0 and (select min(seq) from messages where thread = t) <= i.episodes_after;
end $$;

-- Divide what follows the thread's last finished stretch into stretches: up to 40 whole turns of one agent, with no
-- pause of six hours between them. Those up to the `seq` `_through` are finished, and with null all are, unless a run
-- is under way. A later one is open, and only there if the agent acted in it.
-- One that has calls is left `unsettled`. If the thread has any such, its user is returned, whom this has locked.
create function lay_out_episodes(_thread bigint, _through bigint) returns text language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
declare
    _end constant bigint := 1::bigint << 62;
    _user text;
    _last bigint;
    _firsts bigint[];
    _dropped uuid[];
begin
    select id into _user from users where id = (select user_id from threads where id = _thread) for no key update;
    perform adopt_released_episodes(array[_thread]);
    if _through is null then
        _through := case when exists (select from runs where thread = _thread and status = 'running') then 0 else _end end;
    end if;
    _last := case when exists (select from actions where thread = _thread) then _end else _through end;
    with outline as (
        select seq, agent, seq <= _through as finished, details ? 'tool_calls' as has_calls,
               role = 'assistant' and exists (
                   select from actions where (thread, message_id) = (m.thread, m.id) offset 0) as acts,
               (select extract_episodes from threads where id = _thread)
                   or run is not null and seq > (select episodes_after from installation) as uses_model,
               turn is distinct from lag(turn) over earlier as opens_turn,
               at - lag(at) over earlier > interval '6 hours' or agent <> lag(agent) over earlier as stands_apart
        from transcript m
        where thread = _thread and seq <= _last and seq > coalesce((
            select last_seq from episodes where thread = _thread and state <> 'open' order by first_seq desc limit 1), 0)
        window earlier as (partition by seq <= _through order by seq)
    ), parts as (
        select *, count(*) filter (where opens_turn and stands_apart) over (order by seq) as part from outline
    ), stretches as (
        select *, (count(*) filter (where opens_turn) over (partition by finished, part order by seq) - 1) / 40 as stretch
        from parts
    ), laid as (
        insert into episodes as e (thread, first_seq, last_seq, agent, state, uses_model, borrowed, unsettled)
        select _thread, min(seq), max(seq), (array_agg(agent order by seq))[1],
               case when finished then 'due' else 'open' end, bool_or(uses_model), '{}', bool_or(has_calls)
        from stretches group by finished, part, stretch having finished or bool_or(acts)
        on conflict (thread, first_seq) do update set
            last_seq = excluded.last_seq, state = excluded.state, uses_model = excluded.uses_model, unsettled = true,
            memory = (select id from memories where id = e.memory)
        returning first_seq)
    select array(table laid) into _firsts;
    with dropped as (
        delete from episodes where thread = _thread and state = 'open' and first_seq <> all(_firsts) returning memory)
    select array_agg(memory) into _dropped from dropped;
    if _dropped is not null then
        delete from memories where id = any(_dropped);
    end if;
    return (select _user from episodes where thread = _thread and unsettled limit 1);
end $$;

-- `_episodes` are rows of `episodes`, each with the `text` of its memory, and `_gone` the memories that they had before.
-- An episode names its first message and has the time of its last, which is how an export tells its stretch.
create function save_episodes(_user text, _episodes jsonb, _gone uuid[]) returns void language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
declare
    _row record;
    _new jsonb[];
begin
    if _gone <> '{}' then
        delete from memories where id = any(_gone);
    end if;
    for _row in
        select e.*, memory as id, 'summary' as kind,
               (select id from messages where (thread, seq) = (e.thread, e.first_seq)) as message_id,
               (select at from messages where thread = e.thread and seq <= e.last_seq order by seq desc limit 1) as at
        from jsonb_to_recordset(_episodes)
             e(thread bigint, first_seq bigint, last_seq bigint, agent text, memory uuid, text text, state text,
               borrowed text[], unsettled boolean)
    loop
        update episodes set (memory, state, borrowed, unsettled) = (_row.id, _row.state, _row.borrowed, _row.unsettled)
        where (thread, first_seq) = (_row.thread, _row.first_seq);
        continue when _row.id is null;
        if exists (select from memories where id = _row.id) then
            update memories set text = _row.text, at = _row.at
            where id = _row.id and (text, at) <> (_row.text, _row.at);
        else
            _new := _new || to_jsonb(_row);
        end if;
    end loop;
    perform store_memories(_user, null, to_jsonb(_new)) where _new is not null;
end $$;

-- The thread's first episode whose story is due, with all that the story is written from: `_Due` in episodes.py.
create function due_episode(_thread bigint) returns json language plpgsql stable
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
begin
    return (
        select json_build_object(
            'user', user_id, 'timezone', (select timezone from users where id = t.user_id),
            'episode', to_jsonb(e) || jsonb_build_object('stored', (select text from memories where id = e.memory)),
            'messages', messages_to_summarize(_thread, first_seq, last_seq, null),
            'more', exists (select from episodes where thread = _thread and state = 'due' and first_seq > e.first_seq))
        from threads t, (select * from episodes where thread = _thread and state = 'due' order by first_seq limit 1) e
        where t.id = _thread);
end $$;

-- False, and nothing is stored, if something that the model saw has been deleted, replaced or forgotten since.
create function save_due_episode(_user text, _thread bigint, _digest text, _episodes jsonb, _gone uuid[])
returns boolean language plpgsql as $$
begin
    perform from users where id = _user for no key update;
    if md5(due_episode(_thread)::text) is distinct from _digest then
        return false;
    end if;
    perform save_episodes(_user, _episodes, _gone);
    return true;
end $$;
