"""The C++ unit tests, and the layering of src/."""

import os
import re
import subprocess

import pytest

from tools import break_rules
from tools.harness import BINARY, Firn
from tools.setup_env import ROOT

# A folder may include only from rows above its own.
LAYERS = [
    ["base"],
    ["iceberg", "wire"],
    ["storage", "db", "http"],
    ["table", "client"],
    ["access", "formats", "tasks"],
    ["catalog", "engine"],
    ["authz", "pgwire"],
    ["maintenance", "query", "volume"],
    ["contracts", "delta", "replication"],
    ["load", "imports"],
    ["streams", "sql"],
    ["erasure", "recovery", "insight", "pgstream"],
    ["api"],
    ["server", "mount"],
    ["cli", "simulation"],
]


@pytest.fixture
def env(minio):
    database = {"FIRN_TEST_DB": Firn.new_database()} if Firn.new_database else {}
    settings = {"FIRN_TEST_BUCKET": "lake", "RC_PARAMS": "seed=1 max_success=200"}
    return os.environ | minio.env | settings | database


def test_unit_tests(env):
    result = subprocess.run(
        [BINARY.with_name("firn_tests"), "--gtest_brief=1", "--gtest_filter=-Simulation.*"],
        env=env,
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "SKIPPED" not in result.stdout


@pytest.mark.files_only
def test_the_simulation():
    command = [BINARY.with_name("firn_tests"), "--gtest_filter=Simulation.*"]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "PASSED  ] 4 tests" in result.stdout


def test_each_rule_that_make_test_long_breaks_is_still_in_the_code():
    assert break_rules.broken_sources()


def test_folders_include_only_from_layers_above():
    row_of = {folder: row for row, folders in enumerate(LAYERS) for folder in folders}
    sources = [path for path in (ROOT / "src").rglob("*") if path.suffix in (".h", ".cpp")]
    assert {path.relative_to(ROOT / "src").parts[0] for path in sources} == set(row_of)
    for path in sources:
        own = path.relative_to(ROOT / "src").parts[0]
        for other in re.findall(r'^#include "(\w+)/', path.read_text(), re.MULTILINE):
            assert other == own or row_of[other] < row_of[own], f"{path} includes from {other}"


def declared_in(text):
    text = re.sub(r"^(using|template|namespace) .*", "", text, flags=re.MULTILINE)
    form = r"^(?:(?:class|struct|enum class) (\w+)|[\w\[][^=({\n]* \**(\w+)(?:\[\w*])?(?:\(| = |{))"
    return set(map("".join, re.findall(form, text, re.MULTILINE)))


def test_a_private_name_is_the_only_one_in_its_folder():
    """Its files compile in batches, where it would clash with another, or hide it."""
    source, clashes = ROOT / "src", []
    for folder in {path.parent for path in source.rglob("*.cpp")}:
        headers = [
            path for each in {source / "base", folder.parent, folder} for path in each.glob("*.h")
        ]
        taken = declared_in("".join(path.read_text() for path in headers))
        assert "ParseJson" in taken
        for path in folder.glob("*.cpp"):
            if not path.stem.endswith("_test"):
                parts = re.findall(
                    r"^namespace {\n(.*?)^}  // namespace\n", path.read_text(), re.M | re.S
                )
                own = declared_in("".join(parts))
                clashes += [(path.name, name) for name in own & taken]
                taken |= own
    assert clashes == []


# Where a folder's SQL names another's database table, and why.
FOREIGN_TABLES = {
    ("authz", "accounts"): "Inherited limits name accounts.",
    ("authz", "attributes"): "Each request reads a resource's rules in one statement.",
    ("authz", "buckets"): "A join, for the same reason.",
    ("authz", "tables"): "A replica inherits no contract.",
    ("catalog", "accounts"): "An undrop restores only the grants of accounts that still exist.",
    ("catalog", "unsaved"): "The backup takes the marks, which access also sets.",
    ("maintenance", "accounts"): "Spark's users end with their jobs.",
    ("recovery", "access_keys"): "A stale database may have keys that were revoked.",
    ("replication", "tables"): "A join, to restart the copies of a bucket's tables.",
    ("tasks", "tables"): "A join, to list a bucket's jobs.",
}


def test_sql_on_a_database_table_stays_with_its_owner():
    source, owners, used = ROOT / "src", {}, set()
    for path in source.rglob("*.cpp"):
        folder, text = path.relative_to(source).parts[0], path.read_text()
        # An upgrade hands the tables of the first release to their owners.
        if re.search(r"^test_|_test$|^schema_upgrades$", path.stem):
            continue
        owners |= dict.fromkeys(re.findall(r"CREATE TABLE (?:IF NOT EXISTS )?(\w+)", text), folder)
        text = re.sub(r'"\s+"', "", text)
        used |= {(folder, t) for t in re.findall(r"(?:FROM|INTO|UPDATE|JOIN) (\w+)", text)}
    assert {(f, t) for f, t in used if owners.get(t, f) != f} == set(FOREIGN_TABLES)
