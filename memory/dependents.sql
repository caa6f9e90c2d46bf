-- What becomes of messages when something that they rest on has gone or changed. The rest is in follow_up.py.

-- A user's message is outdated while it states a version of a fact that is no longer true. This looks at the messages
-- that state these versions, and returns those that changed.
create function mark_outdated(_versions uuid[]) returns table (thread bigint, seq bigint) language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
declare
    _said record;
begin
    for _said in
        select m.thread, m.seq, m.id, length(m.content) < 800 as short, array(
            select left(s.quote, 30) from fact_sources s, lateral (select * from facts where id = s.fact offset 0) f
            where (s.thread, s.message_id) = (m.thread, m.id) and f.retired and not exists (
                select from fact_sources also, lateral (select * from facts where id = also.fact offset 0) present
                where (also.thread, also.message_id) = (m.thread, m.id)
                  and present.lineage = f.lineage and present.status = 'current' offset 0)) as quotes
        from (select distinct s.thread, s.message_id from fact_sources s where s.fact = any(_versions)) source,
             lateral (select * from messages m where (m.thread, m.id) = (source.thread, source.message_id) offset 0) m
    loop
        update memories r set outdated = not outdated
        where (r.thread, r.message_id) = (_said.thread, _said.id) and r.kind = 'message'
          and outdated <> exists (select from unnest(_said.quotes) quote where _said.short or strpos(r.text, quote) > 0);
        return query update messages m set outdated = not outdated
                     where (m.thread, m.seq) = (_said.thread, _said.seq) and outdated <> (cardinality(_said.quotes) > 0)
                     returning m.thread, m.seq;
    end loop;
end $$;

-- Whether a text is worth reading for a `Masker.pattern`, which is meant for folded text. Postgres cannot fold, so this
-- takes any text with a backslash, or with a character that folding might change. That test must heed case, since
-- otherwise "ı" and "ſ" would make it true of every text with an "i" or an "s".
create function may_match(_text text, _pattern text) returns boolean language plpgsql immutable as $$
begin
    if octet_length(_text) > length(_text) then
        _text := translate(_text, '，：；！？（）’', ',:;!?()''');
    end if;
    return _text ~ '[^\x01-\x5b\x5d-\x7f\u4e00-\u9fff。、“”‘《》【】「」–—…·£€¥\u2600-\u27bf\U0001f300-\U0001faff]'
           or _text ~* _pattern;
end $$;

-- An import can add a message to a version that has long ended, which must then be followed up again.
create function source_added() returns trigger language plpgsql as $$
begin
    update facts set retired = false where id = new.fact and retired;
    return null;
end $$;

create trigger source_added after insert on fact_sources for each row when (new.thread is not null)
execute function source_added();

create function note_removed_document() returns trigger language plpgsql as $$
begin
    insert into removed_documents values (old.version), (0) on conflict (version) do update set at = now();
    return null;
end $$;

create trigger document_replaced after update of version on documents for each row when (old.version <> new.version)
execute function note_removed_document();
create trigger document_deleted after delete on documents for each row execute function note_removed_document();

-- Every turn calls the next two. Without the settings, Postgres may plan them anew each time.

-- Whether a turn's new messages may rest on something that has gone while they were written.
create function was_overtaken(_turn bigint, _messages jsonb) returns boolean language plpgsql stable
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
begin
    return (select overtaken is not null from turns where id = _turn) or exists (
        select from jsonb_path_query(_messages, '$[*].document_versions[*]') seen
        where not exists (select from documents where version = seen::bigint));
end $$;

-- The user's latest values that are no longer true, each with its fact's text. A turn checks its reply against them.
create function past_values(_user text) returns jsonb language plpgsql stable
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_sort = off set jit = off as $$
begin
    return to_jsonb(array(
        select jsonb_build_array(value, text) from facts past where user_id = _user and retired
          and value is distinct from (select value from facts where lineage = past.lineage and status = 'current' limit 1)
        order by valid_to desc limit 30));
end $$;
