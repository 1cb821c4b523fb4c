"""A commit matches the mentions of all its notes at once, and no longer note by note."""

from memhold.db.revisions import execute

revision = "0030"
down_revision = "0029"


def upgrade() -> None:
    execute("DROP FUNCTION relink_note, link_mentions, resolve_mention")
    for step in (RESOLVING, AT_COMMIT):
        execute(step)


# Look-ups by name compare the tenant with IS NOT DISTINCT FROM, which no index serves. Else, with
# young statistics, the planner would take the primary key and read the whole tenant each time.
# For the same reason each look-up is a LATERAL with OFFSET 0, and rows are changed by their ctid.
# No INSERT stands in a WITH, since a Citus worker would turn to other nodes for that.
RESOLVING = """
-- Gives each mention its best note, and returns the sources of those that got another. A standing
-- starts with a rank from 0 (path) to 4 (archived) and goes on with the folder, so each probe is
-- one step in an index, however many notes share the name.
CREATE FUNCTION resolve_mentions(tenant uuid, sources uuid[], keys bigint[]) RETURNS uuid[]
LANGUAGE plpgsql AS $$
DECLARE
    changed uuid[];
BEGIN
    WITH resolved AS (
        SELECT source, m.*
        FROM unnest(sources, keys) given (source, mention) LEFT JOIN LATERAL (
            SELECT m.choice, folder, n.document_id, n.standing,
                   rank < 4 AND m.seen IS NULL AS settled
            FROM (SELECT * FROM mentions m
                  WHERE (tenant_id, source_id, key) = (tenant, source, mention)
                    AND (SELECT true FROM note_names WHERE name = m.name LIMIT 1) OFFSET 0) m,
                 unnest(m.folders) folder, generate_series(0, 4) rank,
                 generate_series((m.seen IS NULL)::integer, 1) unseen,
                 LATERAL (
                     SELECT document_id, standing FROM note_names n
                     WHERE name = m.name AND tenant_id IS NOT DISTINCT FROM tenant
                       AND standing >= rank || folder AND standing < rank || folder || chr(1114111)
                       AND (document_id <> source OR rank = 0)
                       -- To a key, a note has no former name from outside its categories. A
                       -- guest's `seen` lists notes instead, and among them the source.
                       AND (m.seen IS NULL OR right(standing, 1) = '0' OR m.seen && ARRAY[
                            source::text,
                            split_part(split_part(standing, chr(9), 2), '/', 1) COLLATE "default"])
                       AND (unseen = 1 OR (
                            SELECT ARRAY[category COLLATE "default", id::text] && m.seen
                            FROM documents WHERE (tenant_id, id) = (tenant, n.document_id)))
                     ORDER BY standing, document_id LIMIT 1) n
            ORDER BY unseen, rank = 4, m.choice, length(folder) DESC, rank LIMIT 1
        ) best ON true, LATERAL (
            SELECT ctid AS address, target_id AS old_target, (target_id, reach, standing) AS old,
                   CASE WHEN choice = best.choice THEN best.document_id END AS target_id,
                   CASE WHEN best.settled IS NOT TRUE OR choice < best.choice THEN ''
                        WHEN choice = best.choice THEN best.folder END COLLATE "C" AS reach,
                   CASE WHEN best.settled AND choice = best.choice THEN best.standing END
                       AS standing
            FROM mentions WHERE (tenant_id, source_id, key) = (tenant, source, mention) OFFSET 0
        ) m
    ), updated AS (
        UPDATE mentions m SET (target_id, reach, standing) = (r.target_id, r.reach, r.standing)
        FROM resolved r
        WHERE m.ctid = r.address AND m.tenant_id IS NOT DISTINCT FROM tenant
          AND r.old IS DISTINCT FROM (r.target_id, r.reach, r.standing)
    )
    SELECT array_agg(source) INTO changed FROM resolved WHERE old_target IS DISTINCT FROM target_id;
    RETURN changed;
END $$;

-- Makes the notes' links match their mentions. A link that somebody made on purpose stays as it is.
CREATE FUNCTION link_mentions(tenant uuid, sources uuid[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    unwanted tid[];
    targets uuid[];
    labels text[];
BEGIN
    WITH given AS (
        SELECT DISTINCT unnest(sources) AS source
    ), wanted AS (
        SELECT source, m.* FROM given, LATERAL (
            SELECT target_id, min(label) AS label FROM mentions
            WHERE (tenant_id, source_id) = (tenant, source) AND target_id <> source GROUP BY 1) m
    ), held AS (
        SELECT source, e.* FROM given, LATERAL (
            SELECT ctid AS address, target_id, label, in_text, automatic FROM edges
            WHERE (tenant_id, source_id, edge_type) = (tenant, source, 'relates_to') OFFSET 0) e
    )
    SELECT array_agg(source), array_agg(target_id), array_agg(label), (
        SELECT array_agg(address) FROM held
        WHERE in_text AND (source, target_id) NOT IN (SELECT source, target_id FROM wanted))
    INTO sources, targets, labels, unwanted
    FROM (SELECT * FROM wanted WHERE (source, target_id) NOT IN (
              SELECT source, target_id FROM held WHERE NOT (in_text OR automatic))
          EXCEPT SELECT source, target_id, label FROM held WHERE in_text) missing;

    IF unwanted IS NOT NULL THEN
        DELETE FROM edges
        WHERE in_text AND ctid = ANY (unwanted) AND tenant_id IS NOT DISTINCT FROM tenant;
    END IF;
    IF targets IS NOT NULL THEN
        INSERT INTO edges AS e (tenant_id, source_id, target_id, edge_type, label, in_text)
        SELECT tenant, source, target, 'relates_to', label, true
        FROM unnest(sources, targets, labels) missing (source, target, label),
             -- A note that is being erased is passed over, since its eraser may be waiting for us.
             LATERAL (SELECT FROM documents WHERE (tenant_id, id) = (tenant, source)
                      FOR KEY SHARE SKIP LOCKED) source_stays,
             LATERAL (SELECT FROM documents WHERE (tenant_id, id) = (tenant, target)
                      FOR KEY SHARE SKIP LOCKED) target_stays
        ON CONFLICT (tenant_id, source_id, target_id, edge_type) DO UPDATE
        SET label = excluded.label, strength = 1, automatic = false, in_text = true
        WHERE e.automatic OR e.in_text;
    END IF;
END $$;

-- Brings the two indexes in step with the notes' rows in note_links, and then each link affected.
CREATE FUNCTION relink_notes(tenant uuid, notes uuid[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    sources uuid[];
    keys bigint[];
    old_names tid[];
    old_mentions tid[];
    new_names jsonb;
    new_mentions jsonb;
BEGIN
    PERFORM set_config('memhold.route', ARRAY[tenant]::text, true);  -- read only on Citus
    WITH given AS (
        SELECT note, names, mentions FROM unnest(notes) note LEFT JOIN LATERAL (
            SELECT * FROM note_links WHERE (tenant_id, document_id) = (tenant, note) OFFSET 0
        ) links ON true
    ), called AS (
        SELECT DISTINCT note, n.* FROM given,
            jsonb_to_recordset(names) AS n (name bigint, standing text, folders text[])
    ), names_held AS (
        SELECT note, n.* FROM given, LATERAL (
            SELECT ctid AS address, name, standing FROM note_names
            WHERE (tenant_id, document_id) = (tenant, note) OFFSET 0) n
    ), names_lost AS (
        SELECT * FROM names_held
        WHERE (note, name, standing) NOT IN (SELECT note, name, standing FROM called)
    ), gained AS (
        SELECT * FROM called
        WHERE (note, name, standing) NOT IN (SELECT note, name, standing FROM names_held)
    ), asked AS (
        SELECT note, m.* FROM given, jsonb_to_recordset(mentions)
            AS m (key bigint, names bigint[], folders text[], seen text[], label text)
    ), mentions_held AS (
        SELECT note, m.* FROM given, LATERAL (
            SELECT ctid AS address, key FROM mentions
            WHERE (tenant_id, source_id) = (tenant, note) OFFSET 0) m
    ), mentions_lost AS (
        SELECT * FROM mentions_held WHERE (note, key) NOT IN (SELECT note, key FROM asked)
    ), mentions_gained AS (
        SELECT * FROM asked WHERE (note, key) NOT IN (SELECT note, key FROM mentions_held)
    )
    SELECT array_agg(source_id), array_agg(key), (SELECT array_agg(address) FROM names_lost),
           (SELECT array_agg(address) FROM mentions_lost),
           (SELECT jsonb_agg(n) FROM (SELECT note, name, standing FROM gained) n),
           (SELECT jsonb_agg(m) FROM mentions_gained m)
    INTO sources, keys, old_names, old_mentions, new_names, new_mentions FROM (
        SELECT note AS source_id, key FROM mentions_gained
        UNION SELECT m.* FROM names_lost n, LATERAL (
            SELECT source_id, key FROM mentions WHERE name = n.name AND target_id = note
              AND tenant_id IS NOT DISTINCT FROM tenant OFFSET 0) m
        -- A new name can win a mention only from within its reach, if nearer or of lower standing.
        UNION SELECT m.* FROM gained n, unnest(n.folders) WITH ORDINALITY f (folder, depth),
            LATERAL (
                SELECT source_id, key FROM mentions m WHERE (name, reach) = (n.name, folder)
                  AND tenant_id IS NOT DISTINCT FROM tenant
                  AND (m.standing IS NULL OR n.standing <= m.standing
                       OR m.folders[depth + 1] = n.folders[depth + 1]) OFFSET 0) m
    ) affected;

    IF old_names || old_mentions IS NOT NULL THEN
        DELETE FROM note_names
        WHERE ctid = ANY (old_names) AND tenant_id IS NOT DISTINCT FROM tenant;
        DELETE FROM mentions
        WHERE ctid = ANY (old_mentions) AND tenant_id IS NOT DISTINCT FROM tenant;
    END IF;
    INSERT INTO note_names
    SELECT tenant, * FROM jsonb_to_recordset(new_names) AS n (note uuid, name bigint, standing text)
    ON CONFLICT DO NOTHING;
    INSERT INTO mentions (tenant_id, source_id, key, choice, name, folders, seen, label, reach)
    SELECT tenant, note, key, choice, name, folders, seen, label, ''
    FROM jsonb_to_recordset(new_mentions)
             AS m (note uuid, key bigint, names bigint[], folders text[], seen text[], label text),
         unnest(names) WITH ORDINALITY tried (name, choice)
    ON CONFLICT DO NOTHING;
    PERFORM link_mentions(tenant, notes || resolve_mentions(tenant, sources, keys));
END $$;
"""

AT_COMMIT = """
-- The first call of a commit does all that was queued. A tenant's writes take turns here, so that
-- of two that run at the same time, the later one sees the earlier.
CREATE OR REPLACE FUNCTION relink() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan
SET lock_timeout = 0 AS $$
DECLARE
    queued text[] := string_to_array(ltrim(current_setting('memhold.relink', true)), ' ');
BEGIN
    IF coalesce(cardinality(queued), 0) = 0 THEN
        RETURN NULL;
    END IF;
    PERFORM set_config('memhold.relink', '', true);

    -- New notes that mention nothing, and that nothing mentions, need not wait for each other.
    IF TG_OP = 'INSERT' AND cardinality(queued) = 1 THEN
        BEGIN
            PERFORM set_config('memhold.route', ARRAY[NEW.tenant_id]::text, true);
            PERFORM pg_advisory_xact_lock_shared(hashtext('relink:' || NEW.tenant_id));
            IF NEW.mentions = '[]' AND NOT EXISTS (
                SELECT FROM jsonb_to_recordset(NEW.names) AS n (name bigint),
                LATERAL (SELECT FROM mentions WHERE name = n.name AND reach IS NOT NULL LIMIT 1) m
            ) THEN
                INSERT INTO note_names SELECT NEW.tenant_id, NEW.document_id, name, standing
                FROM jsonb_to_recordset(NEW.names) AS n (name bigint, standing text)
                ON CONFLICT DO NOTHING;
                RETURN NULL;
            END IF;
            RAISE lock_not_available;  -- leaving the block this way gives up the shared lock
        EXCEPTION WHEN lock_not_available THEN
        END;
    END IF;

    -- A write that holds a row of `edges` may be waiting for its turn. So whoever meets such a row
    -- gives up the turn, and tries again.
    FOR attempt IN 1..400 LOOP
        BEGIN
            PERFORM pg_advisory_xact_lock(hashtext('relink:' || tenant))
            FROM (SELECT DISTINCT left(unnest(queued), 36) ORDER BY 1) t (tenant);
            PERFORM set_config('lock_timeout', '25ms', true);
            PERFORM relink_notes(tenant::uuid, notes) FROM (
                SELECT left(pair, 36) AS tenant, array_agg(DISTINCT right(pair, 36)::uuid) AS notes
                FROM unnest(queued) pair GROUP BY 1) q;
            RETURN NULL;
        EXCEPTION WHEN lock_not_available THEN
        END;
    END LOOP;
    RAISE deadlock_detected;
END $$;
"""
