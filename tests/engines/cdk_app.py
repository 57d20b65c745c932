"""A stack for `firn apply`. It runs in the makers' environment: cdk_app.py FOLDER."""

import sys

import aws_cdk as cdk
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3tables_alpha as s3tables

app = cdk.App(outdir=sys.argv[1], analytics_reporting=False)
stack = cdk.Stack(app, "Lake")
cdk.Tags.of(stack).add("team", "data")

bucket = s3tables.TableBucket(
    stack,
    "Bucket",
    table_bucket_name="cdk-lake",
    request_metrics_status=s3tables.RequestMetricsStatus.ENABLED,
    unreferenced_file_removal=s3tables.UnreferencedFileRemoval(
        status=s3tables.UnreferencedFileRemovalStatus.ENABLED,
        unreferenced_days=7,
        noncurrent_days=20,
    ),
)
sales = s3tables.Namespace(stack, "Sales", namespace_name="sales", table_bucket=bucket)
orders = s3tables.Table(
    stack,
    "Orders",
    table_name="orders",
    namespace=sales,
    open_table_format=s3tables.OpenTableFormat.ICEBERG,
    iceberg_metadata=s3tables.IcebergMetadataProperty(
        iceberg_schema=s3tables.IcebergSchemaProperty(
            schema_field_list=[
                s3tables.SchemaFieldProperty(id=10, name="id", type="long", required=True),
                s3tables.SchemaFieldProperty(id=20, name="at", type="timestamp"),
                s3tables.SchemaFieldProperty(id=30, name="total", type="decimal(9,2)"),
            ]
        ),
        iceberg_partition_spec=s3tables.IcebergPartitionSpec(
            fields=[
                s3tables.IcebergPartitionField(
                    source_id=20, transform=s3tables.IcebergTransform.DAY, name="day"
                )
            ]
        ),
        iceberg_sort_order=s3tables.IcebergSortOrder(
            fields=[
                s3tables.IcebergSortField(
                    source_id=10,
                    transform=s3tables.IcebergTransform.IDENTITY,
                    direction=s3tables.SortDirection.DESC,
                    null_order=s3tables.NullOrder.NULLS_LAST,
                )
            ]
        ),
        table_properties=[
            s3tables.TablePropertyEntry(key="write.parquet.compression-codec", value="snappy")
        ],
    ),
    compaction={"status": s3tables.Status.ENABLED, "target_file_size_mb": 128},
    snapshot_management={
        "status": s3tables.Status.ENABLED,
        "max_snapshot_age_hours": 48,
        "min_snapshots_to_keep": 5,
    },
)
s3tables.Table(
    stack,
    "Later",
    table_name="later",
    namespace=sales,
    open_table_format=s3tables.OpenTableFormat.ICEBERG,
    without_metadata=True,
    removal_policy=cdk.RemovalPolicy.DESTROY,
)

reader = iam.Role(stack, "Reader", role_name="cdk_reader", assumed_by=iam.AccountRootPrincipal())
orders.add_to_resource_policy(
    iam.PolicyStatement(
        principals=[reader], actions=["s3tables:Get*"], resources=[orders.table_arn]
    )
)
bucket.add_to_resource_policy(
    iam.PolicyStatement(
        effect=iam.Effect.DENY,
        principals=[iam.AnyPrincipal()],
        actions=["s3tables:DeleteTable"],
        resources=[orders.table_arn],
    )
)
# This becomes an IAM policy of the role's, which firn does not apply.
orders.grant_write(reader)

app.synth()
