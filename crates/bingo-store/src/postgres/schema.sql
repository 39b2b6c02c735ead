-- Sent as one message, so the server runs all of it as one transaction.
-- The number is "bingo" in ASCII.
SELECT pg_advisory_xact_lock(422675310447);

DO $make$ BEGIN
IF EXISTS (SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'bingo_version') THEN
    RETURN;
END IF;

CREATE TABLE bingo_version (version integer NOT NULL);
INSERT INTO bingo_version VALUES (1);

-- Most appends change no indexed column, and the spare room lets them stay off the indexes.
CREATE TABLE bingo_sessions (
    id text COLLATE "C" PRIMARY KEY,
    -- Random. It lets a repeated insert know its own row.
    maker bigint NOT NULL,
    key_hash text COLLATE "C",
    parent text COLLATE "C",
    cwd_hash text COLLATE "C",
    last_seq bigint NOT NULL DEFAULT 0,
    summary_seq bigint,
    updated_ms bigint,
    running boolean NOT NULL DEFAULT false,
    -- A short hash of each queued intent's id.
    queue text NOT NULL DEFAULT '',
    waiting boolean NOT NULL DEFAULT false
) WITH (fillfactor = 70);
CREATE UNIQUE INDEX ON bingo_sessions (key_hash) WHERE key_hash IS NOT NULL;
CREATE INDEX ON bingo_sessions (parent) WHERE parent IS NOT NULL;
CREATE INDEX ON bingo_sessions (cwd_hash) WHERE parent IS NULL;
CREATE INDEX ON bingo_sessions (id) WHERE waiting;

CREATE TABLE bingo_frames (
    session text COLLATE "C",
    seq bigint,
    frame bytea NOT NULL,
    PRIMARY KEY (session, seq)
);

CREATE TABLE bingo_leases (
    root text COLLATE "C" PRIMARY KEY,
    owner bigint NOT NULL,
    epoch bigint NOT NULL,
    expires_at timestamptz NOT NULL,
    node text NOT NULL,
    contact bytea,
    -- This makes them key columns: an append's FOR KEY SHARE holds off a takeover, but no renewal.
    UNIQUE (owner, epoch)
) WITH (fillfactor = 50);

CREATE TABLE bingo_blobs (hash text COLLATE "C" PRIMARY KEY, bytes bytea NOT NULL);

CREATE TABLE bingo_blob_names (
    session text COLLATE "C",
    hash text COLLATE "C",
    PRIMARY KEY (session, hash)
);
CREATE INDEX ON bingo_blob_names (hash);

-- A function, because each step must see what was committed while the one before waited for a lock.
CREATE FUNCTION bingo_delete(doomed text, lease_owner bigint, lease_epoch bigint)
RETURNS boolean LANGUAGE plpgsql AS $delete$
DECLARE
    hashes text[];
BEGIN
    PERFORM FROM bingo_leases
    WHERE owner = lease_owner AND epoch = lease_epoch AND expires_at > clock_timestamp()
    FOR KEY SHARE;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    DELETE FROM bingo_sessions WHERE id = doomed;
    DELETE FROM bingo_frames WHERE session = doomed;
    WITH gone AS (DELETE FROM bingo_blob_names WHERE session = doomed RETURNING hash)
    SELECT array_agg(hash) INTO hashes FROM gone;
    PERFORM FROM bingo_blobs WHERE hash = ANY (hashes) ORDER BY hash FOR UPDATE;
    DELETE FROM bingo_blobs b
    WHERE hash = ANY (hashes) AND NOT EXISTS (SELECT FROM bingo_blob_names n WHERE n.hash = b.hash);
    RETURN true;
END $delete$;

END $make$;

DO $migrate$ BEGIN
IF EXISTS (SELECT FROM pg_attribute WHERE attrelid = 'bingo_sessions'::regclass AND attname = 'unfinished')
    OR (SELECT max(version) FROM bingo_version) <> 1 THEN
    RETURN;
END IF;

-- Set while the session is being copied here.
ALTER TABLE bingo_sessions ADD COLUMN unfinished boolean NOT NULL DEFAULT false;

-- Version 0.1 stored that as a second session, whose id began with 4 in place of 0.
UPDATE bingo_sessions SET unfinished = true
WHERE id IN (SELECT '0' || substr(id, 2) FROM bingo_sessions WHERE id LIKE '4%');
DELETE FROM bingo_frames WHERE session IN (SELECT id FROM bingo_sessions WHERE id LIKE '4%');
DELETE FROM bingo_sessions WHERE id LIKE '4%';

END $migrate$;

DO $migrate$ BEGIN
IF EXISTS (SELECT FROM pg_attribute WHERE attrelid = 'bingo_sessions'::regclass AND attname = 'due_ms')
    OR (SELECT max(version) FROM bingo_version) <> 1 THEN
    RETURN;
END IF;

-- From this time on the session has something to do, such as a goal or a schedule.
ALTER TABLE bingo_sessions ADD COLUMN due_ms bigint;
CREATE INDEX ON bingo_sessions (due_ms) WHERE due_ms IS NOT NULL;

END $migrate$;

DO $migrate$ BEGIN
IF to_regclass('bingo_caches') IS NOT NULL OR (SELECT max(version) FROM bingo_version) <> 1 THEN
    RETURN;
END IF;

-- Snapshots. Any row may be deleted at any time.
CREATE TABLE bingo_caches (
    session text COLLATE "C" REFERENCES bingo_sessions ON DELETE CASCADE,
    name text,
    bytes bytea NOT NULL,
    PRIMARY KEY (session, name)
);
-- To compress them would take longer than to send them.
ALTER TABLE bingo_caches ALTER bytes SET STORAGE EXTERNAL;

-- A role that may only use the tables goes on without snapshots.
EXCEPTION WHEN insufficient_privilege THEN NULL;
END $migrate$;
