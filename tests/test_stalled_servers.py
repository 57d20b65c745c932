"""A server that stalls, or acts on an old listing, must not undo what another has acknowledged."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from flows import posted
from governance import send
from growth import MANUAL, storage_flags
from helpers import append_each, edit_database, failure, name_of, new_table, stored
from mirrors import ON, open_mirror
from sources import mirror_of
from test_cluster import cluster, paused
from tools.harness import Firn, wait_for
from tools.relay import LOSE, Relay
from volumes import Volume

pytestmark = pytest.mark.own_database


class Gates(Relay):
    """Holds the first request that has each of the markers."""

    def __init__(self, url):
        self.gates = {}
        super().__init__(url, self.hold)

    def add(self, marker):
        self.gates[marker.encode()] = gate = (threading.Event(), threading.Event())
        return gate

    def hold(self, request):
        for marker, (reached, opened) in list(self.gates.items()):
            if marker in request.partition(b"\r\n")[0] and not reached.is_set():
                reached.set()
                opened.wait(90)


def test_a_stalled_server_changes_no_file_that_another_has_saved(minio, postgres, tmp_path):
    with (
        Gates(minio.url) as store,
        cluster(tmp_path, postgres, minio, 2, MANUAL, store=store) as (stalled, other),
        ThreadPoolExecutor(4) as pool,
    ):
        volume, doomed = Volume(other), Volume(other)
        for path in ("saved", "removed", "moved", "target"):
            volume.put(path, b"old")
        doomed.put("file", b"old")
        top, api = volume.location.removeprefix("s3:/"), volume.api
        removal = stalled.s3(signature_version="s3v4").generate_presigned_url(
            "delete_object", volume.at("removed")
        )
        steps = [
            (f"PUT {top}saved ", "PUT", f"{api}/content?path=saved", {"data": b"late"}),
            (
                f"HEAD {top}removed ",
                "DELETE",
                removal.removeprefix(stalled.url),
                {"headers": {"Authorization": None}},
            ),
            (f"HEAD {top}moved ", "POST", f"{api}/move?path=moved&to=target&replace=true", {}),
            (f"%2F{doomed.name}%2F", "DELETE", f"{doomed.api}?force=true", {}),
        ]
        gates, late = [], []
        for marker, method, path, options in steps:
            gates.append(store.add(marker))
            late.append(pool.submit(send, stalled, method, path, **options))
            assert gates[-1][0].wait(20), marker
        with paused(stalled):
            for path in ("saved", "removed", "target"):
                volume.put(path, b"acknowledged")
            wait_for(
                lambda: other.run("volume", "create", doomed.name).returncode == 0, "the purge"
            )
            doomed.put("file", b"acknowledged")
            for _, opened in gates:
                opened.set()
        statuses = [each.result().status_code for each in late]
        found = [volume.objects(), doomed.objects()]
        assert found == [{"saved": 12, "removed": 12, "target": 12, "moved": 3}, {"file": 12}]
        assert min(statuses) >= 500


def try_put(volume, path):
    """Whether a write of 12 bytes was acknowledged."""
    reply = send(volume.server, "PUT", f"{volume.api}/content?path={path}", data=b"acknowledged")
    assert reply.ok or "may still reach the store" in reply.text, reply.text
    return reply.ok


def test_a_removal_or_rename_that_reaches_the_store_late_hits_no_newer_file(
    minio, postgres, tmp_path
):
    with (
        Gates(minio.url) as store,
        cluster(tmp_path, postgres, minio, 2, MANUAL, store=store) as (stalled, other),
        ThreadPoolExecutor(4) as pool,
    ):
        volume, doomed = Volume(other), Volume(other)
        for path in ("removed", "source", "copied", "target"):
            volume.put(path, path.encode())
        doomed.put("file", b"old")
        top, api = volume.location.removeprefix("s3:/"), volume.api
        steps = [
            (f"DELETE {top}removed ", "DELETE", f"{api}/entry?path=removed"),
            (f"DELETE {top}source ", "POST", f"{api}/move?path=source&to=moved"),
            (f"PUT {top}target ", "POST", f"{api}/move?path=copied&to=target&replace=true"),
            (
                f"DELETE {doomed.location.removeprefix('s3:/')}",
                "DELETE",
                f"{doomed.api}?force=true",
            ),
        ]
        gates, late = [], []
        for marker, method, path in steps:
            gates.append(store.add(marker))
            late.append(pool.submit(send, stalled, method, path))
            assert gates[-1][0].wait(20), marker
        paths = [(volume, "removed"), (volume, "source"), (volume, "target"), (doomed, "file")]
        with paused(stalled):
            wait_for(
                lambda: other.run("volume", "create", doomed.name).returncode == 0, "the purge"
            )
            acknowledged = [each for each in paths if try_put(*each)]
            for _, opened in gates:
                opened.set()
        for each in late:
            each.result()
        assert [path for where, path in acknowledged if where.objects().get(path) != 12] == []
        # The stalled server has had its answers, so the paths are in use again.
        assert all(try_put(*each) for each in paths)


def test_a_removal_without_an_answer_keeps_its_path_out_of_use(minio, tmp_path):
    def lose_removals(request):
        return LOSE if request.startswith(b"DELETE ") and b"/removed " in request else None

    with (
        Relay(minio.url, lose_removals) as store,
        Firn(tmp_path, *storage_flags(), env=minio.env | {"AWS_ENDPOINT_URL": store.url}) as server,
    ):
        volume = Volume(server)
        volume.put("removed", b"old")
        assert send(server, "DELETE", f"{volume.api}/entry?path=removed").status_code >= 500
        server.stop()
        server.start()
        assert (try_put(volume, "removed"), try_put(volume, "other")) == (False, True)
        # The store would still take the request's signature.
        edit_database(server, "UPDATE volume_requests SET until_ms = until_ms - 15 * 60000")
        assert not try_put(volume, "removed")
        edit_database(server, "UPDATE volume_requests SET until_ms = until_ms - 60000")
        assert try_put(volume, "removed")


@pytest.mark.parametrize(
    ("first_answer", "is_free"), [(LOSE, False), (504, False), (503, True)], ids=str
)
def test_a_removal_that_was_sent_again_frees_its_path_only_if_the_first_was_refused(
    minio, tmp_path, first_answer, is_free
):
    answers = [first_answer]

    def meddle(request):
        if not (answers and request.startswith(b"DELETE ") and b"/removed " in request):
            return None
        if (answer := answers.pop()) is LOSE:
            return LOSE
        return b"HTTP/1.1 %d No\r\nConnection: close\r\nContent-Length: 0\r\n\r\n" % answer

    with (
        Relay(minio.url, meddle) as store,
        Firn(tmp_path, *storage_flags(), env=minio.env | {"AWS_ENDPOINT_URL": store.url}) as server,
    ):
        volume = Volume(server)
        volume.put("removed", b"old")
        assert send(server, "DELETE", f"{volume.api}/entry?path=removed").ok
        assert try_put(volume, "removed") == is_free


def test_a_removal_that_outlives_its_server_hits_no_newer_file(minio, tmp_path):
    with (
        Gates(minio.url) as store,
        Firn(tmp_path, *storage_flags(), env=minio.env | {"AWS_ENDPOINT_URL": store.url}) as server,
        ThreadPoolExecutor(1) as pool,
    ):
        volume = Volume(server)
        volume.put("removed", b"old")
        reached, opened = store.add(f"DELETE {volume.location.removeprefix('s3:/')}removed ")
        pool.submit(send, server, "DELETE", f"{volume.api}/entry?path=removed")
        assert reached.wait(20)
        server.kill()
        server.start()
        was_acknowledged = try_put(volume, "removed")
        opened.set()
        wait_for(lambda: "removed" not in volume.objects(minio.s3), "the removal")
        assert not was_acknowledged
        assert try_put(volume, "removed")


def test_a_stalled_server_leaves_the_delta_log_to_its_successor(minio, postgres, tmp_path):
    with (
        Gates(minio.url) as store,
        cluster(tmp_path, postgres, minio, 2, store=store) as (stalled, other),
    ):
        other.stop()
        table = new_table(stalled, properties=ON)
        append_each(table, [1])
        name = name_of(table)
        mirror_of(stalled, name)
        reached, opened = store.add("_delta_log%2F")
        stalled.json("table", "alter", name, "--set", "firn.mirror.delta=false")
        assert reached.wait(20)
        with paused(stalled):
            other.start()
            other.json("table", "alter", name, "--set", "firn.mirror.delta=true")
            posted(other, name, [{"id": 2}])
            mirror_of(other, name)
            log = stored(other, table, "_delta_log/")
            opened.set()
        stalled.stop()  # It first ends the task that it is running.
        assert stored(other, table, "_delta_log/") >= log
        assert len(open_mirror(other, table).file_uris()) == 2


def test_a_volume_that_gets_a_file_while_it_is_deleted_stays(minio, postgres, tmp_path):
    racing = []

    def write_after_listing(request):
        if not racing or f"%2F{racing[0].name}%2F".encode() not in request.partition(b"\r\n")[0]:
            return None
        racing.pop().put("file", b"acknowledged")
        body = "<ListBucketResult><Name>lake</Name></ListBucketResult>"
        head = f"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {len(body)}"
        return f"{head}\r\n\r\n{body}".encode()

    with (
        Relay(minio.url, write_after_listing) as store,
        cluster(tmp_path, postgres, minio, 2, MANUAL, store=store) as (deleter, writer),
    ):
        volume = Volume(writer)
        racing.append(volume)
        assert "written to just now" in failure(deleter, "volume", "delete", volume.name)
        assert volume.get("file") == b"acknowledged"
