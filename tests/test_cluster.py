"""Several servers on one PostgreSQL database and one bucket."""

import contextlib
import itertools
import random
import signal
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from pyiceberg.catalog.rest import RestCatalog

from flows import more_rows, posted, posting
from governance import audit, load, new_user, send
from growth import MANUAL, MASTER_KEY, offline, storage_flags
from helpers import (
    ID_SCHEMA,
    Rest,
    append_each,
    data_files,
    ids,
    name_of,
    new_table,
    pending_append,
    read_ids,
    s3_error,
    split,
    unique,
    vended_s3,
)
from proxy import Gate
from tools.harness import Firn, wait_for
from tools.postgres import Postgres, open_transaction, psql
from tools.relay import LOSE, Relay, reply

pytestmark = pytest.mark.own_database


@contextlib.contextmanager
def cluster(folder, postgres, minio, count, *flags, store=None):
    flags = (*storage_flags(), "--db", postgres.new_database(), *flags)
    env = minio.env | MASTER_KEY | {"AWS_ENDPOINT_URL": (store or minio).url}
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(count) as pool:
        # All at once, as a deployment starts them.
        starts = [pool.submit(Firn, folder / str(i), *flags, env=env) for i in range(count)]
        servers = [stack.enter_context(each.result()) for each in starts if not each.exception()]
        assert [each.exception() for each in starts] == [None] * count
        yield servers


@pytest.fixture(scope="module")
def pair(tmp_path_factory, postgres, minio):
    with cluster(tmp_path_factory.mktemp("pair"), postgres, minio, 2, MANUAL) as servers:
        yield servers


def test_a_compaction_lands_between_another_servers_upserts(pair):
    writing, compacting = pair
    name = load(writing, None, "id,v\n" + "".join(f"{i},0\n" for i in range(2000)))
    stop, keys = threading.Event(), itertools.count()

    def upsert():
        while not stop.is_set():
            posted(writing, name, [{"id": next(keys) % 2000, "v": 1}], mode="upsert", key="id")

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(upsert) for _ in range(3)]
        try:
            wait_for(lambda: writing.json("status", name)["delete_files"] > 3, "upserts")
            jobs = [compacting.maintain(name, "--only", "compact")["compact"] for _ in range(3)]
        finally:
            stop.set()
        for each in writers:
            each.result()
    assert [(job["state"], "discarded_files" in job["details"]) for job in jobs] == [
        ("succeeded", False)
    ] * 3
    rows = writing.catalog().load_table(name).scan().to_arrow().sort_by("id").to_pydict()
    changed = min(next(keys), 2000)
    assert rows == {"id": list(range(2000)), "v": [1] * changed + [0] * (2000 - changed)}


class Faults:
    def __init__(self, seed, share, start=b""):
        self.random, self.share, self.start = random.Random(seed), share, start
        self.counts = Counter()

    def __call__(self, request):
        if not request.startswith(self.start) or self.random.random() >= self.share:
            return None
        fault = self.random.choice([LOSE, reply(503, "SlowDown")])
        self.counts[fault] += 1
        return fault


class Writers:
    """Each sends its commit to one server after another until it has a definite answer."""

    def __init__(self, servers, doors, names):
        self.servers, self.doors, self.names = servers, doors, names
        self.acknowledged = {name: [] for name in names}
        self.stop = threading.Event()

    def count(self):
        return sum(map(len, self.acknowledged.values()))

    def settle(self, choose, name, body):
        path = "/iceberg/v1/default/namespaces/{}/tables/{}".format(*name.split("."))
        headers = {"Authorization": f"Bearer {self.servers[0].credential}"}
        while True:
            with contextlib.suppress(requests.RequestException):
                url = choose(self.doors).url + path
                status = requests.post(url, json=body, headers=headers, timeout=3).status_code
                assert status in (200, 400, 409) or status >= 500
                if status < 500:
                    return status == 200
            time.sleep(0.05)

    def write(self, first):
        choose, name = random.Random(first).choice, self.names[first % len(self.names)]
        for value in itertools.count(first, 8):
            if self.stop.is_set():
                return
            try:
                body = pending_append(choose(self.servers).catalog().load_table(name), ids(value))
            except Exception:  # That server is down.
                time.sleep(0.05)
                continue
            if self.settle(choose, name, body):
                self.acknowledged[name].append(value)


@contextlib.contextmanager
def paused(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def restart(server):
    server.kill()
    server.start()


def test_three_servers_and_eight_writers_through_every_fault(minio, tmp_path):
    busy = {
        "firn.compaction.quiet-period": "50ms",
        "firn.compaction.max-delay": "500ms",
        "history.expire.max-snapshot-age-ms": "4000",
        "firn.sweep.unreferenced-for": "5s",
        "firn.sweep.noncurrent-for": "1s",
    }
    at_store, at_doors = Faults(1, 0.03), Faults(2, 0.2)
    with (
        Postgres() as postgres,
        Relay(minio.url, at_store) as store,
        cluster(tmp_path, postgres, minio, 3, store=store) as servers,
        contextlib.ExitStack() as stack,
        ThreadPoolExecutor(8) as pool,
    ):
        doors = [stack.enter_context(Relay(each.url, at_doors)) for each in servers]
        blind = busy | {"firn.commit.blind-appends": "true"}
        names = [name_of(new_table(servers[0], properties=each)) for each in (busy, blind)]
        writers, chance = Writers(servers, doors, names), random.Random(3)
        running = [pool.submit(writers.write, i) for i in range(8)]
        try:
            for fault in [
                "kill",
                "pause",
                "kill",
                "crash",
                "kill",
                "stall",
                "kill",
                "crash",
                "pause",
                "kill",
            ]:
                goal = writers.count() + 8
                wait_for(lambda goal=goal: writers.count() >= goal, "progress", 120)
                server = chance.choice(servers)
                if fault == "kill":
                    restart(server)
                elif fault == "crash":
                    postgres.crash()
                    postgres.start()
                else:
                    with paused(server):
                        time.sleep(1 if fault == "pause" else 13)
        finally:
            writers.stop.set()
        for each in running:
            each.result()

        assert len(at_store.counts) == len(at_doors.counts) == 2
        for name, server in zip(names, servers, strict=False):
            jobs = server.json("table", "jobs", name)["jobs"]
            assert {"compact", "expire"} <= {j["kind"] for j in jobs if j["state"] == "succeeded"}
            server.maintain(name, "--grace", "0s")
            assert read_ids(server.catalog().load_table(name)) == sorted(writers.acknowledged[name])
            assert server.run("verify", name).returncode == 0


def test_a_stalled_holder_cannot_commit_late(minio, postgres, tmp_path):
    with (
        Gate(minio.url, None) as gate,
        cluster(tmp_path, postgres, minio, 2, MANUAL, store=gate) as (stalled, other),
    ):
        table = new_table(other)
        append_each(table, range(4))
        name, head = name_of(table), table.metadata.current_snapshot_id
        path = f"/api/v1/buckets/default/{Rest(other).path_of(table)}/maintain"
        gate.marker = f"PUT /{table.location().removeprefix('s3://')}/metadata/00005-".encode()
        job = send(stalled, "POST", path, {"only": "compact"}).json()["jobs"][0]
        assert gate.reached.wait(60)

        def state(server):
            return send(server, "GET", f"/api/v1/jobs/{job['id']}").json()["state"]

        with paused(stalled):
            assert other.json("status", name)["running_job"]["id"] == job["id"]
            wait_for(lambda: state(other) == "interrupted", "the lease to end")
            gate.opened.set()
        wait_for(lambda: state(stalled) != "running", "the stalled job to end")
        assert state(other) != "succeeded"
        assert table.refresh().metadata.current_snapshot_id == head
        assert stalled.maintain(name)["compact"]["state"] == "succeeded"
        assert (read_ids(table), len(data_files(table))) == ([0, 1, 2, 3], 1)


def test_jobs_spread_and_outlive_their_server(minio, postgres, tmp_path):
    with cluster(tmp_path, postgres, minio, 2) as (first, second):
        table = new_table(first, properties={"firn.compaction.quiet-period": "2s"})
        append_each(table, range(4))
        first.kill()
        table = second.catalog().load_table(table.name())
        wait_for(lambda: len(data_files(table)) == 1, "the other server to compact")


def test_a_table_that_is_held_up_holds_up_no_other(postgres, minio, tmp_path):
    """Nor does it keep the other tables' changes out of the bucket's records or the audit log."""
    with cluster(tmp_path, postgres, minio, 2, MANUAL) as servers, ThreadPoolExecutor(1) as pool:
        database = servers[0].flags[servers[0].flags.index("--db") + 1]
        held, free = new_table(servers[0]), new_table(servers[0])
        for server in servers:
            append_each(server.catalog().load_table(free.name()), [0])

        def count(rows):
            return int(psql(database, f"SELECT COUNT(*) FROM {rows}"))

        with open_transaction(
            database, f"SELECT 1 FROM tables WHERE id = '{held.metadata.table_uuid}' FOR UPDATE"
        ):
            change = {"updates": [{"action": "set-properties", "updates": {"a": "b"}}]}
            path = f"/iceberg/v1/default/{Rest(servers[0]).path_of(held)}"
            waiting = pool.submit(send, servers[0], "POST", path, change)
            wait_for(
                lambda: count("pg_locks WHERE NOT granted AND locktype = 'transactionid'"), "a wait"
            )
            for i, server in enumerate(servers):
                append_each(server.catalog().load_table(free.name()), [i + 1])
            assert len(audit(servers[1], "true")) > 0
            wait_for(lambda: count("unsaved") == 0, "the records")
            assert not waiting.done()
        assert waiting.result().ok
        assert read_ids(free.refresh()) == [0, 0, 1, 2]


def test_tables_that_load_the_same_file_lock_nothing_in_common(minio, postgres, tmp_path):
    """Else two that share several files could each wait for the other."""
    with (
        cluster(tmp_path, postgres, minio, 1, MANUAL) as (server,),
        ThreadPoolExecutor(2) as pool,
    ):
        database = server.flags[server.flags.index("--db") + 1]
        held, free = new_table(server), new_table(server)
        psql(
            database,
            f"""CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_advisory_xact_lock(1, 1); RETURN NULL; END';
            CREATE CONSTRAINT TRIGGER before_commit AFTER INSERT ON loaded_files INITIALLY DEFERRED
            FOR EACH ROW WHEN (NEW.table_id = '{held.metadata.table_uuid}')
            EXECUTE FUNCTION pause()""",
        )
        waits = "SELECT 1 FROM pg_locks WHERE NOT granted AND classid = 1 AND objid = 1"
        with open_transaction(database, "SELECT pg_advisory_xact_lock(1, 1)"):
            waiting = pool.submit(load, server, name_of(held), "id\n1\n")
            wait_for(lambda: psql(database, waits), "the first load's commit")
            pool.submit(load, server, name_of(free), "id\n1\n").result(timeout=20)
            assert not waiting.done()
        waiting.result()
        assert read_ids(held.refresh()) == read_ids(free.refresh()) == [1]


def test_any_server_takes_any_request(pair):
    one, other = pair
    table, rest = new_table(one), Rest(one)
    name, path = name_of(table), rest.path_of(table)
    token = rest.session.headers["Authorization"]

    def to_other(method, path, body=None, **headers):
        path = f"/iceberg/v1/default/{path}"
        return send(other, method, path, body, headers={"Authorization": token} | headers)

    etag = to_other("GET", path).headers["ETag"]
    stale, body = pending_append(table, ids(0)), pending_append(table, ids(1))
    assert rest.send("POST", path, body).ok
    assert to_other("GET", path, **{"If-None-Match": etag}).status_code == 200
    assert to_other("POST", path, body).status_code == 200
    assert to_other("POST", path, stale).status_code == 409
    assert other.rows(f"FROM {name}") == [(1,)]

    plan = rest.send("POST", f"{path}/plan", {}).json()["plan-id"]
    assert len(to_other("GET", f"{path}/plan/{plan}").json()["file-scan-tasks"]) == 1
    once, made = {"Idempotency-Key": str(uuid.uuid4())}, {"name": "u", "schema": ID_SCHEMA}
    assert rest.send("POST", path.removesuffix("/t"), made, headers=once).ok
    assert to_other("POST", path.removesuffix("/t"), made, **once).ok

    (file,) = data_files(table)
    assert s3_error(other.s3().delete_object, **split(file.file_path))[0] == "AccessDenied"
    where = split(f"{table.location()}/data/parts")
    upload = where | {"UploadId": one.s3().create_multipart_upload(**where)["UploadId"]}
    part = {
        "PartNumber": 1,
        "ETag": other.s3().upload_part(**upload, PartNumber=1, Body=b"x")["ETag"],
    }
    one.s3().complete_multipart_upload(**upload, MultipartUpload={"Parts": [part]})
    assert other.s3().get_object(**where)["Body"].read() == b"x"


def test_rights_change_on_every_server_at_once(pair):
    one, other = pair
    name, user = load(one), new_user(one)
    there = other.with_keys(*user.keys.values())
    one.json("grant", user.name, "read", name)
    assert there.rows(f"SELECT count(*) FROM {name}") == [(4,)]
    one.json("revoke", user.name, "read", name)
    assert "is denied" in there.run("sql", f"FROM {name}").stderr
    assert send(there, "GET", "/api/v1/whoami").ok
    one.json("user", "revoke", user.name)
    assert send(there, "GET", "/api/v1/whoami").status_code == 401
    assert audit(one, f"principal = '{user.name}' AND outcome = 'denied'")
    assert other.run("verify", name).returncode == 0


def test_revoking_a_token_ends_its_session_on_every_server(pair):
    one, other = pair
    table, untouched = new_table(one), Rest(one)

    def oauth(server, path, **form):
        return requests.post(f"{server.url}/iceberg/v1/oauth/{path}", data=form)

    def renew(token):
        exchange = "urn:ietf:params:oauth:grant-type:token-exchange"
        return oauth(other, "tokens", grant_type=exchange, subject_token=token)

    tokens = [Rest(one).session.headers["Authorization"].split()[1]]
    for _ in range(2):
        tokens.append(renew(tokens[-1]).json()["access_token"])
    catalog = RestCatalog("firn", uri=f"{other.url}/iceberg", token=tokens[0])
    s3 = vended_s3(catalog.load_table(table.name()))
    assert s3.head_object(**split(table.metadata_location))
    for _ in range(2):
        assert oauth(one, "revoke", token=tokens[1]).ok

    for token in tokens:
        reply = send(other, "GET", "/api/v1/whoami", headers={"Authorization": f"Bearer {token}"})
        assert (reply.status_code, "signed out" in reply.text) == (401, True)
        assert renew(token).status_code == 401
    assert s3_error(s3.get_object, **split(table.metadata_location))[0] == "InvalidToken"
    assert untouched.send("GET", "namespaces").ok
    assert len(audit(one, "action = 'firn:SignOut'")) == 1
    assert oauth(one, "revoke", token=one.credential).json()["error"] == "unsupported_token_type"


def test_mistakes_in_joining_are_named(pair, postgres, minio, tmp_path):
    one = pair[0]
    with pytest.raises(RuntimeError, match="same FIRN_MASTER_KEY"):
        Firn(tmp_path / "a", *one.flags, env=minio.env)
    with pytest.raises(RuntimeError, match="give the --db that other servers use"):
        Firn(tmp_path / "b", *one.flags[:2], "--db", postgres.new_database(), env=one.env)
    with pytest.raises(RuntimeError, match="cannot reach PostgreSQL") as raised:
        Firn(tmp_path / "c", "--db", postgres.url(unique()).replace("@", ":hunter2@"))
    assert "hunter2" not in str(raised.value)
    with pytest.raises(RuntimeError, match="write --db as postgresql://"):
        Firn(tmp_path / "d", "--db", "mysql://127.0.0.1/x")
    result = offline(one, "recover", *one.flags[:4], data=tmp_path / "e")
    assert "stop every server first" in result.stderr


def test_a_stream_yields_to_a_writer_on_another_server(tmp_path, postgres, minio):
    with cluster(tmp_path, postgres, minio, 2) as (first, second):
        table = new_table(second)
        table.append(ids(0))
        with posting(first, name_of(table), 1000) as acknowledged:
            for value in (1, 2, 3):
                more_rows(acknowledged)
                table.append(ids(value))
        assert read_ids(table) == [0, 1, 2, 3, *acknowledged]
