-- Facts with their history. Whoever writes here locks the user's row first, and ends with publish_facts.

-- A version as the API shows it.
create function as_fact(f facts) returns jsonb language sql stable as $$
    select to_jsonb(f) - '{lineage,user_id,memory_id,retired}'::text[] || jsonb_build_object(
        'id', f.lineage, 'version_id', f.id, 'kind', 'fact',
        'standing', coalesce(m.standing, false),
        'sources', array(
            select jsonb_build_object('thread_id', t.name, 'message_id', s.message_id, 'quote', s.quote, 'at', s.at)
            from fact_sources s left join threads t on t.id = s.thread where s.fact = f.id order by s.at),
        'ended_by', (
            select jsonb_build_object('thread_id', t.name, 'message_id', e.message_id, 'at', e.at)
            from fact_endings e left join threads t on t.id = e.thread where e.fact = f.id))
    from (values (f.memory_id)) wanted(id) left join memories m using (id)
$$;

-- Null for a zone that Python knows and this Postgres does not.
create function known_zone(_name text) returns text language plpgsql stable strict as $$
begin
    perform now() at time zone _name;
    return _name;
exception when invalid_parameter_value then
    return null;
end $$;

-- What recall sees of the facts: current versions, open doubts, and all that was true once. The wording is here and
-- not in Python because deleting a thread changes facts inside a trigger. A current fact names its last day, so that a
-- model reads it rightly even before a job has ended it.
create view fact_memories as
    select f.memory_id as id, f.user_id, f.lineage, f.id as fact, 'fact' as kind,
           f.confirmed_at as at, f.importance, f.confidence,
           source.thread, source.message_id, f.status in ('superseded', 'ended') as outdated,
           case when f.origin like 'operator:%' or f.origin = 'assistant' then f.origin end as name,
           format(case when f.text ~ '[一-鿿]' then wording.chinese else wording.english end,
                  f.text, (select text from facts where lineage = f.lineage and status = 'current' limit 1),
                  to_char(f.valid_from at time zone zone, 'YYYY-MM-DD'),
                  to_char(coalesce(nullif(f.valid_to, f.ends_at), f.ends_at - interval '1 s') at time zone zone,
                          'YYYY-MM-DD')) as text
    from facts f
    cross join lateral (select coalesce((select known_zone(timezone) from users where id = f.user_id), 'UTC') zone
                        offset 0) local
    join (values
        ('current', '%1$s', '%1$s'),
        ('until', '%1$s (true until %4$s, and not after)', '%1$s（到%4$s为止，之后不再适用）'),
        ('until about', '%1$s (probably until about %4$s)', '%1$s（预计到%4$s前后为止）'),
        ('proposed', 'Unconfirmed: "%1$s" conflicts with the earlier "%2$s". '
                     'Ask the user which is right before relying on either.',
                     '待确认：“%1$s”与此前的“%2$s”不一致。用到时先问用户以哪个为准。'),
        ('past', 'No longer true (known from %3$s, ended %4$s): %1$s', '以前的情况，现已结束（%3$s得知，%4$s结束）：%1$s'),
        ('probably past', 'Probably over by now (known from %3$s, expected to end about %4$s): %1$s',
                          '现在很可能已经结束（%3$s得知，预计%4$s前后结束）：%1$s')
    ) wording(state, english, chinese) on wording.state = case
        when f.status = 'ended' and f.end_is_estimate and f.valid_to = f.ends_at then 'probably past'
        when f.status in ('superseded', 'ended') then 'past'
        when f.status = 'current' and f.ends_at is not null then
            case when f.end_is_estimate then 'until about' else 'until' end
        else f.status end
    left join lateral (select * from fact_sources s where s.fact = f.id order by s.at desc limit 1) source on true;

-- Bring `memories` in line with these lineages. `_gone` has the memory ids that their versions no longer use.
-- Given `_only`, the other past versions are known to be as they were.
-- The user is checked with `is not distinct from`, which no index serves. The planner takes a user that its statistics
-- lack to have one row, and would read all of theirs for each lineage.
create function store_facts(_user text, _lineages uuid[], _gone uuid[] default '{}', _only uuid[] default null)
returns void language plpgsql set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
declare
    _versions uuid[] := array(
        select id from facts where lineage = any(_lineages) and user_id is not distinct from _user
          and (_only is null or id = any(_only) or status in ('current', 'proposed')));
    _rows jsonb := (select jsonb_agg(f) from fact_memories f where fact = any(_versions));
begin
    -- The ids are arrays, so that they are looked up by index. A join would read every user's memories.
    delete from memories where user_id is not distinct from _user and id = any(array(
        select unnest(_gone || _lineages)
        union select md5(uuid_send(unnest(_versions)))::uuid
        except select id from jsonb_to_recordset(_rows) as wanted(id uuid)));
    update memories m
    set (text, name, at, importance, confidence, thread, message_id, outdated) =
        (r.text, r.name, r.at, r.importance, r.confidence, r.thread, r.message_id, r.outdated)
    from jsonb_populate_recordset(null::memories, _rows) r
    where m.id = r.id and m.id = any(array(select id from jsonb_to_recordset(_rows) as wanted(id uuid)))
      and m.user_id is not distinct from _user
      and (m.text, m.name, m.at, m.importance, m.confidence, m.thread, m.message_id, m.outdated) is distinct from
          (r.text, r.name, r.at, r.importance, r.confidence, r.thread, r.message_id, r.outdated);
    perform store_memories(_user, null, _rows);
end $$;

-- The same, and then the profile, for which all of the user's facts are read.
create function publish_facts(_user text, _lineages uuid[], _gone uuid[] default '{}', _only uuid[] default null)
returns void language plpgsql as $$
begin
    perform store_facts(_user, _lineages, _gone, _only);
    perform choose_profile(_user);
end $$;

-- Leave the facts as they would be had these messages (or, given null, the whole thread) never been sent.
create function drop_fact_sources(_user text, _thread bigint, _message_ids text[]) returns void language plpgsql as $$
declare
    _versions uuid[];
    _lineages uuid[];
    _gone uuid[];
begin
    with sources as (
        delete from fact_sources where thread = _thread and (_message_ids is null or message_id = any(_message_ids))
        returning fact
    ), endings as (
        delete from fact_endings where thread = _thread and (_message_ids is null or message_id = any(_message_ids))
        returning fact)
    select array_agg(id), array_agg(lineage), array_agg(memory_id) into _versions, _lineages, _gone
    from facts where id in (table sources union table endings);
    if _versions is null then
        return;
    end if;
    delete from facts f where id = any(_versions) and not exists (select from fact_sources where fact = f.id);
    -- The last version that is left holds again, unless something else has ended it.
    update facts f
    set status = case when ends_at <= now() then 'ended' else 'current' end,
        valid_to = case when ends_at <= now() then ends_at end
    where not exists (select from fact_endings where fact = f.id) and id in (
        select distinct on (lineage) id from facts last
        where lineage = any(_lineages) and status in ('proposed', 'superseded', 'ended')
          and not exists (select from facts where lineage = last.lineage and status = 'current')
        order by lineage, valid_from desc);
    perform publish_facts(_user, _lineages, _gone);
end $$;
