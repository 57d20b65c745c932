"""docs/migrate.md, step by step."""

import re

import pyarrow as pa
from deltalake import write_deltalake

from manual import blocks, run_block
from mirrors import delta_rows, open_mirror


def test_the_guide_works_as_written(start, tmp_path):
    steps = blocks("docs/migrate.md")

    def old_pipeline(number):
        rows = pa.table({"id": [number], "amount": [2.5]})
        write_deltalake(tmp_path / "lake/orders", rows, mode="append")

    with start() as server:
        env = server.env | {"FIRN_URL": server.url}
        shown = []
        for number, step in enumerate(steps):
            old_pipeline(number)
            shown.append(run_block(step, tmp_path, env))

        assert "a dry run" in shown[0]
        assert "2 rows in 2 files" in shown[1]
        assert re.search(r"Follows .* in step at.*3\W+7\.5", shown[2], re.DOTALL)
        assert "agree in 4 files" in shown[3]
        table = server.catalog().load_table("shop.orders")
        assert [row["id"] for row in delta_rows(open_mirror(server, table))] == [0, 1, 2, 3, 4]
