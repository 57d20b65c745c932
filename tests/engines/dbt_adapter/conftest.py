"""For dbt's own pytest, which `python -m tools.dbt_suite` starts."""

import os
from pathlib import Path

import pytest

pytest_plugins = ["dbt.tests.fixtures.project"]


@pytest.fixture(scope="class")
def dbt_profile_target():
    import yaml

    return yaml.safe_load(Path(os.environ["DBT_SUITE_PROFILE"]).read_text())["firn"]["outputs"][
        "dev"
    ]
