"""S3 Tables' bucket and table policies, through boto3."""

import json

import pytest
from botocore.exceptions import ClientError
from pyiceberg.exceptions import ForbiddenError

from governance import call_tool, load, new_user
from helpers import IDS, failure, ids, read_ids, s3_error, split, unique, vended_s3

READ = ["s3tables:GetTableMetadataLocation", "s3tables:GetTableData"]


def arn_of(name, kind="user"):
    return f"arn:aws:iam::000000000000:{kind}/{name}"


class Bucket:
    def __init__(self, server):
        self.server, self.name, self.tables = server, unique(), server.s3tables()
        self.arn = self.tables.create_table_bucket(name=self.name, tags={"Env": "prod"})["arn"]
        self.flags = ("--bucket", self.name)
        self.arns = {}
        for name in ("sales.orders", "sales.leads", "hr.pay"):
            load(server, name, "id\n1\n", *self.flags)
            self.arns[name] = self.tables.get_table(**self.by_name(name))["tableARN"]
        self.tables.tag_resource(resourceArn=self.arns["sales.leads"], tags={"tier": "gold"})
        self.user = new_user(server)

    def by_name(self, name):
        return dict(
            zip(("namespace", "name"), name.split("."), strict=True), tableBucketARN=self.arn
        )

    def statement(self, effect="Allow", **elements):
        usual = {
            "Effect": effect,
            "Principal": {"AWS": arn_of(self.user.name)},
            "Action": READ,
            "Resource": [self.arn, f"{self.arn}/table/*"],
        }
        return {key: value for key, value in (usual | elements).items() if value is not None}

    def put(self, *statements, table=None):
        policy = json.dumps({"Version": "2012-10-17", "Statement": statements}, indent=2)
        if table:
            return self.tables.put_table_policy(**self.by_name(table), resourcePolicy=policy)
        return self.tables.put_table_bucket_policy(tableBucketARN=self.arn, resourcePolicy=policy)

    def readable(self, user=None):
        catalog, names = (user or self.user).catalog(warehouse=self.name), []
        for name in self.arns:
            try:
                assert read_ids(catalog.load_table(name)) == [1]
                names.append(name.split(".")[1])
            except ForbiddenError:
                pass
        return names


@pytest.fixture
def bucket(firn):
    return Bucket(firn)


@pytest.fixture(scope="module")
def shared(firn):
    return Bucket(firn)


def test_a_policy_reads_back_until_it_is_deleted(bucket):
    tables, of_bucket, of_table = (
        bucket.tables,
        {"tableBucketARN": bucket.arn},
        bucket.by_name("hr.pay"),
    )
    bucket.put(bucket.statement())
    bucket.put(bucket.statement("Deny"), table="hr.pay")
    assert bucket.readable() == ["orders", "leads"]
    for get, delete, where, effect in (
        (tables.get_table_policy, tables.delete_table_policy, of_table, "Deny"),
        (tables.get_table_bucket_policy, tables.delete_table_bucket_policy, of_bucket, "Allow"),
    ):
        policy = {"Version": "2012-10-17", "Statement": [bucket.statement(effect)]}
        assert get(**where)["resourcePolicy"] == json.dumps(policy, separators=(",", ":"))
        delete(**where)
        delete(**where)
        assert s3_error(get, **where)[0] == "NotFoundException"
    assert bucket.readable() == []


@pytest.mark.parametrize(
    ("condition", "readable"),
    [
        ({"StringEquals": {"s3tables:namespace": "sales"}}, ["orders", "leads"]),
        ({"StringLike": {"s3tables:tableName": ["p?y", "ord*"]}}, ["orders", "pay"]),
        ({"StringNotEquals": {"s3tables:tableName": ["pay", "leads"]}}, ["orders"]),
        ({"StringEquals": {"s3tables:namespace": "sales", "s3tables:tableName": "pay"}}, []),
        ({"StringEquals": {"aws:ResourceTag/tier": "gold"}}, ["leads"]),
        ({"StringEquals": {"aws:ResourceTag/tier": "GOLD"}}, []),
        ({"StringEqualsIgnoreCase": {"AWS:resourcetag/TIER": "GOLD"}}, ["leads"]),
        ({"StringNotEquals": {"aws:ResourceTag/tier": "gold"}}, ["orders", "pay"]),
        ({"StringEqualsIfExists": {"aws:ResourceTag/tier": "tin"}}, ["orders", "pay"]),
        ({"Null": {"aws:ResourceTag/tier": False}}, ["leads"]),
        ({"StringEquals": {"s3tables:TableBucketTag/Env": "prod"}}, ["orders", "leads", "pay"]),
        ({"StringEquals": {"aws:ResourceTag/Env": "prod"}}, []),
        ({"Bool": {"aws:SecureTransport": "true"}}, []),
    ],
)
def test_conditions(shared, condition, readable):
    shared.put(shared.statement(Condition=condition))
    assert shared.readable() == readable


def test_a_deny_wins_at_every_door_and_over_keys_that_are_out(bucket, firn):
    user, flags = bucket.user, bucket.flags
    firn.json("grant", user.name, "admin", *flags)
    table = user.catalog(warehouse=bucket.name).load_table("hr.pay")
    bucket.put(
        bucket.statement("Deny", Sid="NoPay", Action="s3tables:*", Resource=bucket.arns["hr.pay"])
    )

    assert bucket.readable() == ["orders", "leads"]
    for s3 in (user.s3(), vended_s3(table)):
        assert s3_error(s3.get_object, **split(table.metadata_location))[0] == "AccessDenied"
    assert (
        s3_error(user.s3tables().get_table, **bucket.by_name("hr.pay"))[0]
        == "AccessDeniedException"
    )
    assert "NoPay" in call_tool(user, "query", sql="FROM hr.pay", bucket=bucket.name)[1]
    for command in (
        ("sql", "FROM hr.pay"),
        ("status", "hr.pay"),
        ("erase", "hr.pay", "--where", "id = 1", "--yes"),
        ("table", "lock", "hr.pay", "--until", "1h"),
        ("grant", user.name, "read", "hr.pay"),
    ):
        assert "statement NoPay of the bucket's policy denies it" in failure(user, *command, *flags)
    assert user.rows("SHOW TABLES FROM hr", *flags) == []
    assert "and that wins" in firn.run("grant", user.name, "read", "hr.pay", *flags).stdout


def test_root_is_denied_too_but_can_always_undo_the_policy(bucket, firn):
    bucket.put(bucket.statement("Deny", Principal="*", Action="*"))
    assert bucket.readable(firn) == []
    bucket.tables.delete_table_bucket_policy(tableBucketARN=bucket.arn)
    assert len(bucket.readable(firn)) == 3


def test_principals(bucket, firn):
    group = unique()
    firn.json("group", "add", group)
    member = new_user(firn, "--group", group)
    for principal, users in [
        (arn_of(group, "group"), [member]),
        (arn_of(group, "role"), [member]),
        (arn_of(group), []),
        ([arn_of(member.name), arn_of(bucket.user.name, "role")], [member, bucket.user]),
        ("arn:aws:iam::000000000000:root", []),
    ]:
        bucket.put(bucket.statement(Principal={"AWS": principal}))
        assert [each for each in (member, bucket.user) if bucket.readable(each)] == users
    both = bucket.statement(Principal={"AWS": [arn_of(member.name), arn_of(bucket.user.name)]})
    bucket.put(
        both, bucket.statement("Deny", Principal=None, NotPrincipal={"AWS": arn_of(member.name)})
    )
    assert (len(bucket.readable(member)), bucket.readable(), bucket.readable(firn)) == (3, [], [])

    firn.json("user", "remove", member.name)
    assert bucket.readable(new_user(firn, name=member.name)) == []


def test_a_writer_by_policy_alone(bucket):
    actions = [
        "s3tables:Get*",
        "s3tables:List*",
        "s3tables:CreateTable",
        "s3tables:PutTableData",
        "s3tables:Update*",
    ]
    only_sales = {"StringEqualsIfExists": {"s3tables:namespace": "sales"}}
    bucket.put(bucket.statement(Action=actions, Condition=only_sales))
    catalog = bucket.user.catalog(warehouse=bucket.name)
    assert catalog.list_namespaces() == [("sales",)]
    catalog.create_table("sales.new", IDS).append(ids(7))
    assert bucket.user.rows("FROM sales.new", *bucket.flags) == [(7,)]
    for refused in (
        lambda: catalog.create_table("hr.new", IDS),
        lambda: catalog.drop_table("sales.new"),
    ):
        with pytest.raises(ForbiddenError):
            refused()


def test_conditions_on_what_a_request_brings(bucket):
    tags = {
        "StringEquals": {"aws:RequestTag/team": "a"},
        "ForAllValues:StringEquals": {"aws:TagKeys": ["team", "note"]},
    }
    bucket.put(
        bucket.statement(
            Action=["s3tables:TagResource", "s3tables:CreateTable", "s3tables:PutTableData"],
            Condition=tags,
        ),
        bucket.statement(
            "Deny",
            Action="s3tables:CreateTable",
            Condition={
                "StringLike": {"s3tables:tableName": "secret*"},
                "Null": {"s3tables:SSEAlgorithm": "true"},
            },
        ),
    )
    tables = bucket.user.s3tables()

    def passes(call, **arguments):
        try:
            return bool(call(**arguments))
        except ClientError as error:
            if error.response["Error"]["Code"] != "AccessDeniedException":
                raise
            return False

    for given, allowed in [
        ({"team": "a", "note": ""}, True),
        ({"team": "b"}, False),
        ({"team": "a", "x": ""}, False),
    ]:
        assert passes(tables.tag_resource, resourceArn=bucket.arns["hr.pay"], tags=given) == allowed
        new = bucket.by_name(f"hr.{unique()}")
        new["metadata"] = {"iceberg": {"schema": {"fields": [{"name": "id", "type": "long"}]}}}
        assert passes(tables.create_table, **new, format="ICEBERG", tags=given) == allowed
    assert not passes(
        tables.create_table, **bucket.by_name("hr.secrets"), format="ICEBERG", tags={"team": "a"}
    )


@pytest.mark.parametrize("resource", ["", "/*", "/table/*"])
def test_a_deny_of_creation_holds_on_the_bucket_or_on_what_is_in_it(bucket, resource):
    unencrypted = {"StringNotEquals": {"s3tables:sseAlgorithm": "aws:kms"}}
    bucket.put(
        bucket.statement(
            "Deny",
            Principal="*",
            Action="s3tables:CreateTable",
            Resource=bucket.arn + resource,
            Condition=unencrypted,
        )
    )
    with pytest.raises(ForbiddenError):
        bucket.server.catalog(warehouse=bucket.name).create_table("hr.new", IDS)
    of_no_table = bucket.statement("Deny", Resource=bucket.arn)
    assert "none of its actions" in s3_error(lambda: bucket.put(of_no_table))[1]


@pytest.mark.parametrize("action", ["DeleteTable", "UpdateTableMetadataLocation"])
def test_a_rename_is_no_way_round_a_deny(bucket, action):
    bucket.server.json("grant", bucket.user.name, "write", "--namespace", "sales", *bucket.flags)
    named = {"StringEquals": {"s3tables:tableName": "orders"}}
    bucket.put(bucket.statement("Deny", Action=f"s3tables:{action}", Condition=named))
    catalog = bucket.user.catalog(warehouse=bucket.name)
    catalog.rename_table("sales.leads", "sales.leads2")
    with pytest.raises(ForbiddenError, match="would add to the caller's rights"):
        catalog.rename_table("sales.orders", "sales.orders2")


def test_a_deny_holds_in_a_listing_of_every_table(bucket):
    hidden = {"StringEquals": {"s3tables:namespace": "hr"}}
    bucket.server.json("grant", bucket.user.name, "admin", "--all")
    bucket.put(bucket.statement("Deny", Condition=hidden))
    location = bucket.tables.get_table(**bucket.by_name("hr.pay"))["warehouseLocation"]
    for options in ({}, {"Delimiter": "/"}):
        pages = (
            bucket.user.s3()
            .get_paginator("list_objects_v2")
            .paginate(Bucket=split(location)["Bucket"], Prefix="tables/", **options)
        )
        listed = str(pages.build_full_result())
        assert [name for name, arn in bucket.arns.items() if arn[-36:] in listed] == [
            "sales.orders",
            "sales.leads",
        ]


def test_a_limited_reader_is_not_told_the_metadata_location(bucket):
    bucket.server.json(
        "grant", bucket.user.name, "read", "hr.pay", "--rows", "id > 1", *bucket.flags
    )
    assert "metadataLocation" not in bucket.user.s3tables().get_table(**bucket.by_name("hr.pay"))


@pytest.mark.parametrize(
    ("elements", "says"),
    [
        ({"Principal": "*"}, "cannot be public"),
        ({"Principal": None, "NotPrincipal": {"AWS": arn_of("a")}}, "cannot be public"),
        ({"Principal": None}, "either Principal or NotPrincipal"),
        ({"Principal": {"Service": "glue.amazonaws.com"}}, "element 'Service'"),
        ({"Principal": {"AWS": "alice"}}, "is no principal"),
        ({"Principal": {"AWS": "arn:aws:iam::111111111111:user/a"}}, "another account"),
        ({"Effect": "allow"}, "Allow or Deny"),
        ({"Action": "s3:GetObject"}, "no action of S3 Tables"),
        ({"Action": "s3tables:GetTabel"}, "no action of S3 Tables"),
        ({"Action": []}, "empty"),
        ({"NotAction": "s3tables:GetTable"}, "either Action or NotAction"),
        ({"Resource": "arn:aws:s3tables:us-east-1:000000000000:bucket/other"}, "can match nothing"),
        ({"Resource": "arn:aws:s3tables:*:*:bucket/*/table/orders"}, "s3tables:tableName"),
        ({"Resource": "arn:aws:s3tables:eu-west-1:*:bucket/*"}, "can match nothing"),
        (
            {"Resource": "arn:aws:s3tables:*:*:bucket/*/table/*", "Action": "s3tables:ListTables"},
            "none of its actions",
        ),
        ({"Conditions": {}}, "element 'Conditions'"),
        ({"Condition": {"IpAddress": {"aws:SourceIp": "10.0.0.0/8"}}}, "operator 'IpAddress'"),
        ({"Condition": {"StringEquals": {"aws:SourceVpc": "v"}}}, "key 'aws:SourceVpc'"),
        ({"Condition": {"StringEquals": {"s3tables:namespace": "${aws:username}"}}}, "variables"),
        ({"Condition": {"Null": {"aws:TagKeys": "yes"}}}, "true or false"),
        ({"Sid": "x" * 20480}, "20480 bytes"),
    ],
)
def test_what_firn_would_not_act_on_is_refused(shared, elements, says):
    shared.put(shared.statement())
    code, message = s3_error(lambda: shared.put(shared.statement(**elements)))
    assert (code, says in message) == ("BadRequestException", True), message
    assert len(shared.readable()) == 3


def test_a_policy_that_would_be_misread_is_refused(shared):
    twice = json.dumps({"Statement": shared.statement()}).replace(
        '"Effect"', '"Effect": "Deny", "Effect"'
    )
    for text, says in (
        (twice, "a key twice"),
        ("{", "JSON"),
        ('{"Statement": []}', "no statement"),
    ):
        put = shared.tables.put_table_bucket_policy
        assert says in s3_error(put, tableBucketARN=shared.arn, resourcePolicy=text)[1]
    other = shared.statement(Resource=shared.arns["hr.pay"])
    assert "own ARN" in s3_error(lambda: shared.put(other, table="sales.leads"))[1]
