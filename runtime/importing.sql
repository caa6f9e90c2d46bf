-- Store a part of an imported conversation, and of `_memories` those whose messages are new. The caller has locked the
-- user. `_thread` has the columns of a thread that is not there yet. `thread` is null if the user has been erased.
create function import_messages(_user text, _thread jsonb, _messages jsonb, _memories jsonb,
                                out thread bigint, out is_new boolean, out new_ids text[])
language plpgsql set enable_seqscan = off set jit = off as $$
begin
    select id into thread from threads where user_id = _user and name = _thread ->> 'name';
    is_new := not found;
    if is_new then
        insert into threads (user_id, name, title, agent, plan, updated_at)
        select u.id, t.name, t.title, t.agent, t.plan, least(t.updated_at, now())
        from users u, jsonb_populate_record(null::threads, _thread) t where u.id = _user
        on conflict (user_id, name) do update set indexed_at = null returning id into thread;
        if not found then
            return;
        end if;
    end if;
    new_ids := append_messages(thread, null, _messages);
    perform store_memories(_user, thread, jsonb_agg(memory order by place))
    from jsonb_array_elements(_memories) with ordinality given(memory, place) where memory ->> 'message_id' = any(new_ids);
    -- An import leaves `updated_at` alone, by which the word index would notice it.
    update threads set indexed_at = null where id = thread and not is_new;
end $$;
