-- A visitor may have said again what the account has forgotten. Only a digest of that is kept, so only the extractor
-- can tell. Until it has read a visitor's words they are withheld from recall, by the version -1, which no cache loads.
-- They stay in `memories`, where forgetting and deletion reach them.

-- The user's memories that the extractor has yet to read, with the replies to them. A pin must hold at once.
create function unextracted_memories(_user text) returns uuid[] language sql stable as $$
    select array(
        select id from memories where user_id = _user and not standing and (
            id in (select memory_id from facts where user_id = _user and attribute = '' and status = 'current')
            or kind = 'message' and (thread, message_id) in (
                select m.thread, m.id from messages_to_extract waiting join messages m using (thread, turn)
                where waiting.user_id = _user and waiting.extraction = 'pending')))
$$;

create function release_memories(_user text) returns void language plpgsql as $$
declare
    _withheld uuid[] := array(select id from memories where user_id = _user and version = -1);
    _version bigint;
begin
    if _withheld <> '{}' then
        _version := raise_memory_version(_user);
        update memories set version = _version
        where id in (select unnest(_withheld) except select unnest(unextracted_memories(_user)));
    end if;
end $$;

create function release_after_message() returns trigger language plpgsql as $$
begin
    perform release_memories(user_id) from threads where id = new.thread and new.seq <= visitor_through;
    return null;
end $$;

create trigger release_after_message after update of extraction on messages for each row
when (old.extraction = 'pending') execute function release_after_message();

create function release_after_fact() returns trigger language plpgsql as $$
begin
    perform release_memories(old.user_id);
    return null;
end $$;

create trigger release_after_fact after update of attribute, status or delete on facts for each row
when (old.attribute = '') execute function release_after_fact();
