-- Checkpoints, which belong to turns. LangGraph knows the turn 7 as the thread `turn-7`.

-- `_saved` is `Checkpointer.as_json` in graph/checkpointer.py. Only a turn's latest checkpoint is ever read.
create function save_checkpoint(_turn bigint, _saved jsonb) returns void language plpgsql as $$
declare
    _key text := 'turn-' || _turn;
    _spaces text[] := array(select jsonb_array_elements(_saved -> 'heads') ->> 'checkpoint_ns');
begin
    delete from checkpoints where thread_id = _key and checkpoint_ns = any(_spaces);
    delete from checkpoint_blobs where thread_id = _key and checkpoint_ns = any(_spaces);
    delete from checkpoint_writes where thread_id = _key and checkpoint_ns = any(_spaces);
    insert into checkpoints (thread_id, checkpoint_ns, checkpoint_id, checkpoint, metadata)
    select _key, checkpoint_ns, checkpoint ->> 'id', checkpoint, metadata
    from jsonb_to_recordset(_saved -> 'heads') h (checkpoint_ns text, checkpoint jsonb, metadata jsonb);
    insert into checkpoint_blobs (thread_id, checkpoint_ns, channel, version, type, blob)
    select _key, checkpoint_ns, channel, version, type, decode(blob, 'base64')
    from jsonb_to_recordset(_saved -> 'blobs') b (checkpoint_ns text, channel text, version text, type text, blob text);
    insert into checkpoint_writes (thread_id, checkpoint_ns, checkpoint_id, task_id, task_path, idx, channel, type, blob)
    select _key, checkpoint_ns, checkpoint_id, task_id, task_path, idx, channel, type, decode(blob, 'base64')
    from jsonb_to_recordset(_saved -> 'writes') w (
        checkpoint_ns text, checkpoint_id text, task_id text, task_path text, idx integer, channel text, type text, blob text)
    on conflict (thread_id, checkpoint_ns, checkpoint_id, task_id, idx)
    do update set channel = excluded.channel, type = excluded.type, blob = excluded.blob;
end $$;

-- The turn will not be resumed. All that stays is the state of the user's own graph, which is in the blobs, so that
-- no message outlives its forgetting here.
create function release_checkpoint(_turn bigint) returns void language plpgsql as $$
declare
    _key text := 'turn-' || _turn;
begin
    delete from checkpoint_writes where thread_id = _key;
    delete from checkpoint_blobs where thread_id = _key and checkpoint_ns <> '';
    delete from checkpoints where thread_id = _key
      and (checkpoint_ns <> '' or not exists (select from checkpoint_blobs where thread_id = _key));
    update checkpoints set checkpoint = checkpoint || '{"channel_values": {}}' where thread_id = _key;
end $$;

create function drop_checkpoints() returns trigger language plpgsql as $$
declare
    _keys text[] := array(select 'turn-' || id from deleted);
begin
    delete from checkpoints where thread_id = any(_keys);
    delete from checkpoint_blobs where thread_id = any(_keys);
    delete from checkpoint_writes where thread_id = any(_keys);
    return null;
end $$;

create trigger drop_checkpoints after delete on turns referencing old table as deleted
for each statement execute function drop_checkpoints();
