"""Spark as a writer and as a reader, over TLS."""

import pytest

from engines.clients import add_catalog, spark_settings
from governance import new_user
from helpers import unique

pytestmark = pytest.mark.xdist_group("spark")


@pytest.mark.parametrize("way", ["keys", "token"])
def test_a_writer_and_a_reader(secure, issuer, authority, monkeypatch, spark, sql, way):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(authority.file))
    ns, writer, reader = unique(), unique(), unique()
    secure.catalog().create_namespace(ns)
    for name in (writer, reader):
        if way == "keys":
            settings = spark_settings(new_user(secure, name=name))
        else:
            secure.json("group", "add", name)
            settings = spark_settings(secure) | {"token": issuer.token(unique(), groups=[name])}
            del settings["credential"]
        assert settings["uri"].startswith("https://")
        add_catalog(spark, name, settings)

    secure.json("grant", writer, "write", "--namespace", ns)
    for table in ("t", "hidden"):
        sql(f"CREATE TABLE {writer}.{ns}.{table} AS SELECT id FROM range(3)")
    sql(f"DELETE FROM {writer}.{ns}.t WHERE id = 0")
    secure.json("grant", reader, "read", f"{ns}.t")

    assert sql(f"SELECT id FROM {reader}.{ns}.t ORDER BY id") == [(1,), (2,)]
    assert sql(f"SELECT count(*) FROM {reader}.{ns}.t.snapshots") == [(2,)]
    assert [row[1] for row in sql(f"SHOW TABLES IN {reader}.{ns}")] == ["t"]
    for statement in ("INSERT INTO {}.t VALUES (9)", "SELECT * FROM {}.hidden", "DROP TABLE {}.t"):
        with pytest.raises(Exception, match="is denied"):
            sql(statement.format(f"{reader}.{ns}"))
    sql(f"DROP TABLE {writer}.{ns}.hidden PURGE")
    assert secure.rows(f"SELECT sum(id) FROM {ns}.t") == [(3,)]
