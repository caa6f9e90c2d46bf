-- Finding the thread of a client that resends its history. These are functions so that they keep their plans: planning
-- them takes longer than running them.

-- For each digest, the latest requests whose last message had it: `Exchange` in runtime/matching.py.
create function exchanges_ending_with(_user text, _chat text, _thread_name text, _digests bigint[], _most integer)
returns table (thread bigint, name text, seq bigint, key text, trail bigint[], depth integer, boundary bigint, run text,
               status text, recent boolean, next_boundary bigint, reply text, approval text)
language plpgsql stable set plan_cache_mode = force_generic_plan as $$
#variable_conflict use_column
declare
    _digest bigint;
begin
    foreach _digest in array _digests loop
        return query
        select e.thread, t.name, e.seq, e.key, e.trail, e.depth, e.boundary, r.id, r.status,
               e.created_at > now() - interval '15 minutes',
               (select boundary from exchanges where thread = e.thread and seq > e.seq order by seq limit 1),
               (select string_agg(content, '' order by seq) from transcript
                where thread = e.thread and seq > e.boundary and run = r.id and role = 'assistant'
                  and not details ? 'notice'),
               jsonb_path_query_first(r.ending, '$[*] ? (@.approver == "user").interrupt_id') #>> '{}'
        from exchanges e join threads t on t.id = e.thread
        left join runs r on (r.thread, r.idempotency_key) = (e.thread, e.key)
        where e.user_id = _user and e.trail[cardinality(e.trail)] = _digest
          and e.chat is not distinct from _chat and t.name = coalesce(_thread_name, t.name)
        order by e.seq desc limit _most;
    end loop;
end $$;

-- What came by another way than a client's request: from an operator, say. A write that was carried out of a replaced
-- turn was asked for, though its request is gone.
create view unasked_messages as
    select m.* from transcript m
    where m.run is not null and not m.hidden
      and not (m.details ? 'carried' and (m.role = 'tool' or m.details ? 'tool_calls'))
      and not exists (
        select from runs r join exchanges e on (e.thread, e.key) = (r.thread, r.idempotency_key) where r.id = m.run);

-- `settled`: what follows the boundary is not the client's to take back, since somebody else took part. A run whose key
-- begins with `answer:` follows the client's own decision.
create function state_after(_thread bigint, _boundary bigint,
                            out running text, out stopping boolean, out approval jsonb, out settled boolean)
language plpgsql stable as $$
begin
    select id, stop_requested into running, stopping from runs where thread = _thread and status = 'running';
    select event into approval from interrupts where thread = _thread and closed_at is null and approver = 'user';
    settled := exists (select from interrupts where thread = _thread and closed_at is null and kind = 'handoff');
    if _boundary is not null and not settled then
        settled := exists (
            select from unasked_messages m where thread = _thread and seq > _boundary and role <> 'user'
              and not exists (select from runs where id = m.run and idempotency_key like 'answer:%')
              and not exists (
                select from messages
                where thread = m.thread and seq >= m.seq and run = m.run and details ->> 'notice' in ('expired', 'withdrawn')));
    end if;
end $$;

-- What was said to the user, unasked, between the exchange before this one and this one's boundary.
create function news_before(_thread bigint, _exchange bigint, _boundary bigint) returns jsonb language plpgsql stable as $$
declare
    _since bigint := coalesce(
        (select boundary from exchanges where thread = _thread and seq < _exchange order by seq desc limit 1), 0);
begin
    return (select coalesce(jsonb_agg(message order by seq), '[]') from (
        select seq, message from unasked_messages
        where thread = _thread and seq > _since and seq <= _boundary
          and role = 'assistant' and content <> '' and not details ? 'stopped'
        order by seq desc limit 20) latest);
end $$;

-- Returns the news for it.
create function record_exchange(_thread bigint, _user text, _key text, _chat text, _trail bigint[], _depth integer)
returns jsonb language plpgsql as $$
declare
    _new exchanges;
begin
    insert into exchanges (thread, user_id, key, chat, trail, depth, boundary)
    select _thread, _user, _key, _chat, _trail, _depth, coalesce(max(seq), 0) from messages where thread = _thread
    returning * into _new;
    return news_before(_thread, _new.seq, _new.boundary);
end $$;
