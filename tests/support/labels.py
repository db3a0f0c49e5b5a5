"""Checks on the private tables that hold keys and labels."""


def unused_keys(db):
    """The tables that hold a key, or a keyset, which no run has a label for."""
    used = """
        SELECT FROM dbcluster_private.runs r JOIN dbcluster_private.label_blocks b USING (run_id)
        WHERE {} IN (r.keyset, r.key_list) AND b.block = t.block AND get_bit(b.present, slot) = 1
    """
    unused = {
        "keys": f"WHERE NOT EXISTS ({used.format('t.key_list')})",
        "key_blocks": f"""
            , generate_series(0, 223) AS slot, LATERAL (VALUES (length(keys) / 224)) AS _ (width)
            WHERE NOT EXISTS ({used.format("t.keyset")}) AND (
                get_bit(present, slot) = 1
                OR bit_count(substr(keys, slot * width + 1, width)) > 0)
        """,
        "keysets": "WHERE keyset NOT IN (SELECT keyset FROM dbcluster_private.runs)",
    }
    return [
        table
        for table, rest in unused.items()
        if db.owner.value(f"SELECT count(*) FROM dbcluster_private.{table} t {rest}")
    ]
