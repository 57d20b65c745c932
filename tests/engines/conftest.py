import contextlib

import pytest

from engines.clients import start_duckdb, start_spark, trusting
from engines.kafka import Kafka
from helpers import unique
from tools.harness import ACCESS_KEY, SECRET_KEY


@pytest.fixture(scope="session")
def spark(firn, authority, tmp_path_factory):
    """Tests that use it are in the xdist group "spark", so that only one starts."""
    with pytest.MonkeyPatch.context() as patch:
        # For the catalog that signs as AWS's examples do. The others use vended keys.
        patch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
        folder = tmp_path_factory.mktemp("spark")
        session = start_spark(firn, folder, trusting(authority, folder), with_delta=True)
    yield session
    session.stop()


@pytest.fixture
def sql(spark):
    return lambda text: [tuple(row) for row in spark.sql(text).collect()]


@pytest.fixture(scope="session")
def duck(firn, tmp_path_factory):
    with start_duckdb(firn, tmp_path_factory.mktemp("duckdb")) as connection:
        yield lambda text: connection.execute(text).fetchall()


@pytest.fixture
def ns(firn):
    name = unique()
    firn.catalog().create_namespace(name)
    return name


@pytest.fixture(scope="session")
def kafka(tmp_path_factory, authority):
    with contextlib.closing(Kafka(tmp_path_factory.mktemp("kafka"), authority)) as broker:
        yield broker
