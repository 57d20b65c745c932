"""Each class of dbt's adapter tests that has a test, and that no other of them extends."""

import importlib
import inspect
from pathlib import Path

import dbt.tests.adapter as adapter_tests
import pytest

# firn has none of these.
LEFT_OUT = ("grants", "materialized_view", "python_model", "functions", "catalog_integrations")


class OwnData:
    @pytest.fixture(scope="class")
    def test_data_dir(self):
        return str(self.folder / "data")


def classes():
    root = Path(next(iter(adapter_tests.__path__)))
    for path in sorted(root.glob("*/test_*.py")):
        if path.parent.name in LEFT_OUT:
            continue
        module = importlib.import_module(f"dbt.tests.adapter.{path.parent.name}.{path.stem}")
        for _, each in inspect.getmembers(module, inspect.isclass):
            if each.__module__ == module.__name__ and any(
                name.startswith("test") for name in dir(each)
            ):
                yield each


found = list(classes())
for base in found:
    # That one connects to a PostgreSQL of its own.
    if base.__name__ != "TestSimpleCopyUppercase" and not any(
        other is not base and issubclass(other, base) for other in found
    ):
        name = f"Test_{base.__module__.split('.')[3]}_{base.__name__}"
        globals()[name] = type(
            name, (base, OwnData), {"folder": Path(inspect.getfile(base)).parent}
        )
