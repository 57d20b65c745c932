"""The S3 Tables API, through boto3 and the AWS CLI."""

import datetime
import json
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest
from botocore import xform_name
from botocore.exceptions import ClientError

from helpers import append_each, read_bytes, read_ids, s3_error, split, unique

SIMPLE = {"iceberg": {"schema": {"fields": [{"name": "id", "type": "long"}]}}}
SERVED = """
    CreateTableBucket GetTableBucket ListTableBuckets DeleteTableBucket
    CreateNamespace GetNamespace ListNamespaces DeleteNamespace
    CreateTable GetTable ListTables RenameTable DeleteTable
    GetTableMetadataLocation UpdateTableMetadataLocation
    TagResource UntagResource ListTagsForResource
    GetTableBucketMaintenanceConfiguration PutTableBucketMaintenanceConfiguration
    GetTableMaintenanceConfiguration PutTableMaintenanceConfiguration GetTableMaintenanceJobStatus
    GetTableRecordExpirationConfiguration PutTableRecordExpirationConfiguration
    GetTableRecordExpirationJobStatus
    GetTableBucketPolicy PutTableBucketPolicy DeleteTableBucketPolicy
    GetTablePolicy PutTablePolicy DeleteTablePolicy
    GetTableBucketEncryption PutTableBucketEncryption DeleteTableBucketEncryption GetTableEncryption
    GetTableBucketStorageClass PutTableBucketStorageClass GetTableStorageClass
    GetTableBucketReplication PutTableBucketReplication DeleteTableBucketReplication
    GetTableReplication PutTableReplication DeleteTableReplication GetTableReplicationStatus
    DisassociateTableReplication GetTableBucketMetricsConfiguration
    PutTableBucketMetricsConfiguration DeleteTableBucketMetricsConfiguration"""
REFUSED = """
    GetTableBucketLogging PutTableBucketLogging
    StartTableMigration SyncTableMigration UpdateTableMigration CompleteTableMigration
    GetTableMigration ListTableMigrations GetChannel PutRows
    GetStorageLensConfiguration PutStorageLensConfiguration DeleteStorageLensConfiguration
    ListStorageLensConfigurations"""


@pytest.fixture(scope="module")
def api(firn):
    return firn.s3tables()


@pytest.fixture
def bucket(api):
    """The arguments that name a new bucket, which has the namespace `n`."""
    arn = api.create_table_bucket(name=unique())["arn"]
    api.create_namespace(tableBucketARN=arn, namespace=["n"])
    return {"tableBucketARN": arn}


def make(api, bucket, name="t", **more):
    where = bucket | {"namespace": "n", "name": name}
    api.create_table(**where, format="ICEBERG", **more)
    return where


def load(firn, where):
    return firn.catalog(warehouse=where["tableBucketARN"]).load_table(
        (where["namespace"], where["name"])
    )


def code_of(call, **arguments):
    return s3_error(call, **arguments)[0]


def test_every_operation_is_served_or_says_that_it_is_not(api):
    model = api.meta.service_model
    assert sorted(model.operation_names) == sorted((SERVED + REFUSED).split())
    absent = "arn:aws:s3tables:us-east-1:000000000000:bucket/absent"
    for name in model.operation_names:
        shape = model.operation_model(name).input_shape
        fillers = {"structure": {}, "map": {}, "list": [], "integer": 1, "blob": b""}
        arguments = {
            key: fillers.get(shape.members[key].type_name, absent if "arn" in key.lower() else "x")
            for key in shape.required_members
        }
        try:
            getattr(api, xform_name(name))(**arguments)
            code, message = "", ""
        except ClientError as error:
            code, message = error.response["Error"]["Code"], error.response["Error"]["Message"]
        assert code in ("", "BadRequestException", "NotFoundException"), name
        assert message.startswith("firn does not support") == (name in REFUSED.split()), name


def test_a_table_is_the_same_through_both_apis(firn, api, bucket):
    fields = [
        {"id": 7, "name": "id", "type": "long", "required": False},
        {
            "id": 8,
            "name": "tags",
            "required": False,
            "type": {
                "type": "list",
                "element-id": 9,
                "element": "string",
                "element-required": False,
            },
        },
    ]
    iceberg = {
        "schemaV2": {"type": "struct", "fields": fields},
        "partitionSpec": {"fields": [{"sourceId": 7, "transform": "bucket[2]", "name": "b"}]},
        "writeOrder": {
            "orderId": 1,
            "fields": [
                {
                    "sourceId": 7,
                    "transform": "identity",
                    "direction": "desc",
                    "nullOrder": "nulls-last",
                }
            ],
        },
        "properties": {"owner": "me"},
    }
    where = make(api, bucket, metadata={"iceberg": iceberg})
    table, before = load(firn, where), api.get_table(**where)
    assert (
        table.spec().fields[0].source_id,
        table.sort_order().order_id,
        table.properties["owner"],
    ) == (1, 1, "me")
    append_each(table, [1])
    after = api.get_table(tableArn=before["tableARN"])
    assert (after["metadataLocation"], after["warehouseLocation"]) == (
        table.metadata_location,
        table.location(),
    )
    assert isinstance(after["createdAt"], datetime.datetime)

    for call, more in ((api.rename_table, {"newName": "u"}), (api.delete_table, {})):
        assert (
            code_of(call, **where, **more, versionToken=before["versionToken"])
            == "ConflictException"
        )
    api.rename_table(**where, newName="u", versionToken=after["versionToken"])
    where["name"] = "u"
    assert api.get_table(**where)["versionToken"] == after["versionToken"]
    assert read_ids(load(firn, where)) == [1]
    api.delete_table(**where)
    api.delete_namespace(**bucket, namespace="n")
    api.delete_table_bucket(**bucket)
    assert code_of(api.get_table_bucket, **bucket) == "NotFoundException"


def test_a_client_can_write_the_metadata_itself(firn, api, bucket):
    model = load(firn, make(api, bucket, "model", metadata=SIMPLE))
    where = make(api, bucket)
    empty = api.get_table_metadata_location(**where)
    assert "metadataLocation" not in empty
    assert firn.catalog(warehouse=bucket["tableBucketARN"]).list_tables("n") == [("n", "model")]

    def swap(name, token, **changes):
        metadata = json.loads(read_bytes(model, model.metadata_location)) | {
            "location": empty["warehouseLocation"]
        }
        uri = f"{empty['warehouseLocation']}/metadata/{name}.metadata.json"
        firn.s3().put_object(**split(uri), Body=json.dumps(metadata | changes))
        return api.update_table_metadata_location(**where, versionToken=token, metadataLocation=uri)

    token = swap("00000-a", empty["versionToken"])["versionToken"]
    assert code_of(swap, name="00001-b", token=empty["versionToken"]) == "ConflictException"
    snapshot = {
        "snapshot-id": 1,
        "sequence-number": 0,
        "timestamp-ms": 1,
        "summary": {"operation": "append"},
        "manifest-list": f"{empty['warehouseLocation']}/metadata/missing.avro",
    }
    assert "missing.avro" in s3_error(swap, name="00001-c", token=token, snapshots=[snapshot])[1]
    table = load(firn, where)
    assert code_of(firn.s3().delete_object, **split(table.metadata_location)) == "AccessDenied"
    append_each(table, [1])
    assert read_ids(table) == [1]


def test_listings_page_and_filter(api, bucket):
    for name in ("b", "a2", "a1"):
        make(api, bucket, name)
        api.create_namespace(**bucket, namespace=[name])
    api.create_table(**bucket, namespace="b", name="a3", format="ICEBERG")

    def names(operation, path, **more):
        pages = api.get_paginator(operation).paginate(**more, PaginationConfig={"PageSize": 1})
        return list(pages.search(path))

    assert names("list_tables", "tables[].name", **bucket) == ["a3", "a1", "a2", "b"]
    assert names("list_tables", "tables[].name", **bucket, namespace="n", prefix="a") == [
        "a1",
        "a2",
    ]
    assert names("list_namespaces", "namespaces[].namespace[0]", **bucket, prefix="a") == [
        "a1",
        "a2",
    ]
    assert "default" in names("list_table_buckets", "tableBuckets[].name")
    assert "continuationToken" not in api.list_tables(**bucket, maxTables=4)


def test_mistakes_get_the_codes_of_aws(firn, api, bucket):
    where = make(api, bucket, metadata=SIMPLE)
    arn = bucket["tableBucketARN"]
    new = where | {"name": "new", "format": "ICEBERG"}
    cases = {
        "BadRequestException": [
            *(
                (api.create_table_bucket, {"name": name})
                for name in ("ab", "Abc", "aws-x", "a--x-s3", "abc-")
            ),
            *(
                (api.create_namespace, bucket | {"namespace": levels})
                for levels in (["aws_x"], ["a", "b"], ["A"])
            ),
            (api.create_table, new | {"name": "a-b"}),
            (api.create_table, new | {"format": "DELTA"}),
            (api.create_table, new | {"metadata": {"iceberg": {}}}),
            (api.create_table, new | {"encryptionConfiguration": {"sseAlgorithm": "aws:kms"}}),
            (api.delete_table_bucket, bucket),
            (api.delete_namespace, bucket | {"namespace": "n"}),
            (api.rename_table, where),
            (api.list_tables, bucket | {"maxTables": 0}),
            (api.list_tables, bucket | {"continuationToken": "junk"}),
            (api.get_table, where | {"tableArn": f"{arn}/table/x"}),
            (api.get_table_bucket, {"tableBucketARN": "junk"}),
            (api.get_table_bucket, {"tableBucketARN": arn.replace("us-east-1", "eu-west-1")}),
            (api.tag_resource, {"resourceArn": arn, "tags": {str(i): "" for i in range(51)}}),
        ],
        "ConflictException": [
            (api.create_table_bucket, {"name": "default"}),
            (api.create_namespace, bucket | {"namespace": ["n"]}),
            (api.create_table, new | {"name": "t"}),
            (api.rename_table, where | {"newName": "t"}),
        ],
        "NotFoundException": [
            (api.delete_table, where | {"name": "none"}),
            (api.rename_table, where | {"newNamespaceName": "none"}),
        ],
        "ForbiddenException": [
            (api.get_table_bucket, {"tableBucketARN": arn.replace("000000000000", "1" * 12)})
        ],
        "UnrecognizedClientException": [(firn.s3tables(access_key="who").list_table_buckets, {})],
        "InvalidSignatureException": [(firn.s3tables(secret_key="what").list_table_buckets, {})],
    }
    for code, calls in cases.items():
        for call, arguments in calls:
            assert code_of(call, **arguments) == code, arguments


def test_tags(api, bucket):
    table_arn = api.get_table(**make(api, bucket, tags={"a": "1"}))["tableARN"]
    api.tag_resource(resourceArn=table_arn, tags={"b c": "é", "d": ""})
    api.untag_resource(resourceArn=table_arn, tagKeys=["a", "d"])
    assert api.list_tags_for_resource(resourceArn=table_arn)["tags"] == {"b c": "é"}
    assert api.list_tags_for_resource(resourceArn=bucket["tableBucketARN"])["tags"] == {}


def test_maintenance_settings_merge_and_have_their_effect(firn, api, bucket):
    where = make(api, bucket, metadata=SIMPLE)
    compaction, snapshots, removal = (
        "icebergCompaction",
        "icebergSnapshotManagement",
        "icebergUnreferencedFileRemoval",
    )

    def value(kind, status="enabled", **settings):
        return {"status": status, "settings": {kind: settings}}

    def put(kind, **settings):
        api.put_table_maintenance_configuration(**where, type=kind, value=value(kind, **settings))

    def statuses():
        return {
            kind: each["status"]
            for kind, each in api.get_table_maintenance_job_status(**where)["status"].items()
        }

    assert statuses() == dict.fromkeys((compaction, snapshots, removal), "Not_Yet_Run")
    put(compaction, targetFileSizeMB=64)
    put(snapshots, status="disabled", minSnapshotsToKeep=2)
    assert api.get_table_maintenance_configuration(**where)["configuration"] == {
        compaction: value(compaction, targetFileSizeMB=64, strategy="auto"),
        snapshots: value(snapshots, "disabled", minSnapshotsToKeep=2, maxSnapshotAgeHours=120),
    }
    api.put_table_bucket_maintenance_configuration(
        **bucket, type=removal, value=value(removal, nonCurrentDays=2**31 - 1)
    )
    assert api.get_table_bucket_maintenance_configuration(**bucket)["configuration"] == {
        removal: value(removal, unreferencedDays=3, nonCurrentDays=2**31 - 1)
    }
    for settings in (
        {"targetFileSizeMB": 63},
        {"targetFileSizeMB": 513},
        {"strategy": "sort"},
        {"strategy": "best"},
    ):
        assert code_of(put, kind=compaction, **settings) == "BadRequestException"

    table = load(firn, where)
    append_each(table, range(4))
    flags = ("--bucket", bucket["tableBucketARN"])
    firn.json("table", "alter", "n.t", "--set", "history.expire.max-snapshot-age-ms=0", *flags)
    assert "would override" in s3_error(put, kind=snapshots, maxSnapshotAgeHours=1)[1]
    firn.maintain("n.t", *flags)
    assert statuses() == {compaction: "Successful", snapshots: "Disabled", removal: "Successful"}
    assert len(table.refresh().snapshots()) == 5
    put(snapshots)
    firn.maintain("n.t", *flags)
    assert len(table.refresh().snapshots()) == 2


def test_records_expire_by_the_column_that_the_user_picks(firn, api, bucket):
    fields = [{"name": "id", "type": "long"}, {"name": "day", "type": "date"}]
    where = make(api, bucket, metadata={"iceberg": {"schema": {"fields": fields}}})
    table, arn = load(firn, where), {"tableArn": api.get_table(**where)["tableARN"]}
    today = datetime.datetime.now(datetime.UTC).date()
    table.append(pa.table({"id": [1, 2, 3], "day": [today - datetime.timedelta(9), today, None]}))
    assert api.get_table_record_expiration_job_status(**arn)["status"] == "Disabled"
    week = {"status": "enabled", "settings": {"days": 7}}
    assert (
        "firn.record-expiry.column"
        in s3_error(api.put_table_record_expiration_configuration, **arn, value=week)[1]
    )

    flags = ("--bucket", bucket["tableBucketARN"])
    firn.json("table", "alter", "n.t", "--set", "firn.record-expiry.column=day", *flags)
    api.put_table_record_expiration_configuration(**arn, value=week)
    assert api.get_table_record_expiration_configuration(**arn)["configuration"] == week
    firn.maintain("n.t", *flags)
    status = api.get_table_record_expiration_job_status(**arn)
    assert (status["status"], status["metrics"]["deletedRecords"], read_ids(table)) == (
        "Successful",
        1,
        [2, 3],
    )


def test_the_aws_cli_with_the_printed_settings_and_another_account(start):
    with start("folder", "--region", "eu-west-1", "--account", "123456789012") as server:
        aws = f"{Path(sys.executable).with_name('aws')} s3tables"
        script = f"""{server.run("connect", "aws").stdout}
            {aws} create-namespace --table-bucket-arn $TABLE_BUCKET_ARN --namespace n >/dev/null
            {aws} create-table --table-bucket-arn $TABLE_BUCKET_ARN --namespace n --name t --format ICEBERG"""
        made = json.loads(
            subprocess.run(["sh", "-ec", script], capture_output=True, check=True).stdout
        )
    assert made["tableARN"].startswith(
        "arn:aws:s3tables:eu-west-1:123456789012:bucket/default/table/"
    )
