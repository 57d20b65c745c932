"""Random statements and transactions, beside plain DuckDB, with maintenance and kills."""

import os
import random

import duckdb
import pytest

from sql_clients import Sql, in_order

SEEDS = range(int(os.environ.get("SQL_MODEL_SEEDS", "2")))
COLUMNS = "(id BIGINT, part INT, v VARCHAR)"


class Statements:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def source(self):
        """Its ids are unique."""
        start, count, step = (self.random.randint(*span) for span in ((0, 300), (0, 60), (1, 7)))
        return f"""(SELECT i AS id, (i % 4)::INT AS part, nullif('v' || i % {step + 2}, 'v1') AS v
            FROM range({start}, {start + count * step}, {step}) r(i))"""

    def condition(self, name):
        n = self.random.randint(0, 400)
        return self.random.choice(
            [
                f"{name}.id % {n % 9 + 2} = 0",
                f"{name}.id BETWEEN {n} AND {n + 50}",
                f"{name}.id = {n}",
                f"{name}.part = {n % 4} AND {name}.v <> 'v2'",
                f"{name}.v IS NULL OR {name}.id < {n // 8}",
                f"{name}.id IN (SELECT id FROM {self.source()})",
            ]
        )

    def one(self):
        """For firn, and for DuckDB."""
        t, other = self.random.sample("ab", 2)
        if self.random.random() < 0.04:
            rows = self.source()
            return f"INSERT OVERWRITE {t} {rows}", f"DELETE FROM {t}; INSERT INTO {t} {rows}"
        clauses = [
            "WHEN MATCHED AND s.id % 3 = 0 THEN DELETE",
            f"WHEN MATCHED THEN UPDATE SET v = s.v || {t}.v, part = s.id % 3",
            "WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.part, s.v)",
            f"WHEN NOT MATCHED BY SOURCE AND {t}.id % 11 = 0 THEN DELETE",
        ]
        chosen = [each for each in clauses if self.random.random() < 0.6] or clauses
        sql = self.random.choice(
            [
                f"INSERT INTO {t} {self.source()}",
                f"INSERT INTO {t} VALUES ({self.random.randint(0, 400)}, NULL, 'one')",
                f"INSERT INTO {t} SELECT id + 1, part, v FROM {other} WHERE id % 7 = 0",
                f"UPDATE {t} SET v = left('u' || v, 6) WHERE {self.condition(t)}",
                f"UPDATE {t} SET id = id + 1, part = (part + 1) % 4 WHERE {self.condition(t)}",
                f"UPDATE {t} SET v = s.v FROM {self.source()} s WHERE {t}.id = s.id",
                f"DELETE FROM {t} WHERE {self.condition(t)}",
                f"DELETE FROM {t} USING {other} o WHERE {t}.id = o.id AND o.part = 1",
                f"MERGE INTO {t} USING {self.source()} s ON {t}.id = s.id {' '.join(chosen)}",
            ]
        )
        return sql, sql


def run_both(sql, model, statements):
    own, plain = statements.one()
    changed, counted = sql.changed(own), model.execute(plain).fetchone()[0]
    assert changed == counted, own


@pytest.mark.files_only
@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("seed", SEEDS)
def test_the_rows_are_those_of_duckdb(start, seed, version):
    statements = Statements(f"{seed} {version}")
    chance = statements.random.random
    model = duckdb.connect()
    with start() as server:
        sql = Sql(server)
        for name, layout in (("a", ""), ("b", "PARTITIONED BY (part) SORTED BY (id)")):
            sql(f'CREATE TABLE {name} {COLUMNS} {layout} WITH ("format-version" = {version})')
            model.execute(f"CREATE TABLE {name} {COLUMNS}")
        for step in range(30):
            if chance() < 0.5:
                run_both(sql, model, statements)
                continue
            own = sql.in_session()
            own("BEGIN")
            model.execute("BEGIN")
            for _ in range(statements.random.randint(1, 5)):
                run_both(own, model, statements)
                if chance() < 0.25:
                    server.maintain(f"{sql.ns}.{statements.random.choice('ab')}")
            assert in_order(own.rows("FROM a")) == in_order(model.execute("FROM a").fetchall())
            end = statements.random.choices(["COMMIT", "ROLLBACK", "kill"], [6, 1, 1])[0]
            model.execute(end.replace("kill", "ROLLBACK"))
            if end != "kill":
                own(end)
            if end == "kill" or chance() < 0.1:
                server.kill()
                server.start()
            for name in "ab":
                assert sql.stored(name) == in_order(model.execute(f"FROM {name}").fetchall()), step
        for name in "ab":
            assert sql.stored(name) == in_order(model.execute(f"FROM {name}").fetchall())
            server.json("verify", f"{sql.ns}.{name}")
