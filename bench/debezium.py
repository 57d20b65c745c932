"""Change events of trips, as Debezium's JSON converter sends them from PostgreSQL without schemas.

The generator shares the cores with the server. So it renders one request for each fifth of a
second beforehand, and then only overwrites groups of eight digits in them.
"""

from __future__ import annotations

import json
from collections import defaultdict
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from bench import trips

type Numbers = NDArray[np.int64]

FIRST_ID = 10_000_000  # From here on, ids have eight digits.
PER_REQUEST = 20_000
REQUESTS_PER_SECOND = 5
INSERTS, UPDATES, DELETES = (PER_REQUEST * percent // 100 for percent in (20, 70, 10))
NEVER, DELETED = -1, -2

QUADS = np.array([b"%04d" % n for n in range(10_000)]).view("<u4").astype("<u8")

# Each `<name>` stands for eight digits that are set anew in each request.
ENVELOPE = (
    '{{"before":{before},"after":{after},"source":{{"version":"3.7.1.Final",'
    '"connector":"postgresql","name":"rides","ts_ms":17<second>{ms:03},"snapshot":"false",'
    '"db":"rides","sequence":"[\\"<request>{commit:07}\\",\\"<request>{lsn:07}\\"]",'
    '"ts_us":17<second>{us:06},"ts_ns":17<second>{us:06}000,"schema":"public","table":"trips",'
    '"txId":<transaction>,"lsn":<request>{lsn:07},"xmin":null}},"transaction":null,"op":"{op}",'
    '"ts_ms":17<second>{ms:03},"ts_us":17<second>{us:06},"ts_ns":17<second>{us:06}417}}\n'
)
ROW = (
    '{{"id":<id>,"ts":17{ts:06}<ts>,"rider_id"<rider_id>,"driver":"{driver}","city":"{city}",'
    '"status":"{status}","currency":"{currency}","fare":{fare},"tip":{tip},'
    '"lat":40.{lat:05}<lat>,"lon":-73.{lon:05}<lon>,"passengers":{passengers}}}'
)
KEY = (
    '{"id":<id>,"ts":null,"rider_id":null,"driver":null,"city":null,"status":null,'
    '"currency":null,"fare":null,"tip":null,"lat":null,"lon":null,"passengers":null}'
)


def digits(values: Numbers) -> NDArray[np.uint64]:
    """The eight digits of each value, as one word."""
    high, low = np.divmod(values, 10_000)
    words: NDArray[np.uint64] = QUADS[high] | QUADS[low] << np.uint64(32)
    return words


def fresh_values(events: Numbers) -> dict[str, Numbers]:
    """What sets a row apart from the others of its template, so that it compresses no better."""

    def scrambled(salt: int, below: int) -> Numbers:
        mixed = (events * 4 + salt).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9)
        return (mixed >> np.uint64(24)).astype(np.int64) % below

    low_digits = {name: scrambled(salt, 10**8) for salt, name in enumerate(("ts", "lat", "lon"))}
    return low_digits | {"rider_id": 1_000_000 + scrambled(3, 2_000_000)}


class Template:
    """The text of one request, and where its groups of digits are."""

    def __init__(self, fifth: int, rows: list[dict[str, Any]], random: np.random.Generator) -> None:
        ops = random.permutation(list("c" * INSERTS + "u" * UPDATES + "d" * DELETES))
        self.inserts, self.updates, self.deletes = (np.flatnonzero(ops == op) for op in "cud")
        self.with_row = np.flatnonzero(ops != "d")
        self.text = bytearray()
        places: dict[str, list[int]] = defaultdict(list)
        for i, (op, row) in enumerate(zip(ops, rows, strict=True)):
            us = (fifth * PER_REQUEST + i) * 1_000_000 // (PER_REQUEST * REQUESTS_PER_SECOND)
            after = "null" if op == "d" else ROW.format(**row | {"tip": json.dumps(row["tip"])})
            sides = {"before": KEY if op == "d" else "null", "after": after}
            log = {"commit": i * 240, "lsn": i * 240 + 56, "ms": us // 1000, "us": us}
            start, *rest = ENVELOPE.format(op=op, **sides, **log).split("<")
            self.text += start.encode()
            for name, _, after_it in (piece.partition(">") for piece in rest):
                places[name].append(len(self.text))
                self.text += b"00000000" + after_it.encode()
        self.places = {name: np.array(offsets) for name, offsets in places.items()}


class Changes:
    """Of a table that starts with `count` trips. Updates and deletes meet live rows at random."""

    def __init__(self, count: int, most_requests: int) -> None:
        self.count = count
        self.requests = 0
        self._random = np.random.default_rng(1)
        # The templates have the high digits of these three, and `fresh_values` the low ones.
        self._rows = duckdb.execute(
            f"""SELECT * REPLACE ((hash(id, 2) % 25000)::BIGINT AS ts,
                  floor((lat - 40) * 1e5)::BIGINT AS lat, floor((lon + 74) * 1e5)::BIGINT AS lon)
                FROM ({trips.QUERY}) ORDER BY id""",
            [0, PER_REQUEST * REQUESTS_PER_SECOND],
        ).to_arrow_table()
        self._templates = [
            Template(i, self._rows.slice(i * PER_REQUEST, PER_REQUEST).to_pylist(), self._random)
            for i in range(REQUESTS_PER_SECOND)
        ]
        room = count + most_requests * INSERTS
        self._live = np.arange(room)  # The first `_live_count` are the live ids, less FIRST_ID.
        self._live_count = count
        self._last_event = np.full(room, NEVER)  # By id, less FIRST_ID.

    def _choose_keys(self, template: Template, events: Numbers) -> Numbers:
        new = self.count + self.requests * INSERTS + np.arange(INSERTS)
        slots = self._random.choice(self._live_count, UPDATES + DELETES, replace=False)
        keys = np.empty(PER_REQUEST, np.int64)
        keys[template.inserts] = new
        keys[template.updates] = self._live[slots[:UPDATES]]
        keys[template.deletes] = self._live[slots[UPDATES:]]
        self._live[slots[UPDATES:]] = new[:DELETES]
        self._live[self._live_count : self._live_count + INSERTS - DELETES] = new[DELETES:]
        self._live_count += INSERTS - DELETES
        self._last_event[keys] = events
        self._last_event[keys[template.deletes]] = DELETED
        return keys

    def next_request(self) -> bytearray:
        """Its text stays as it is until REQUESTS_PER_SECOND more have been made."""
        second, fifth = divmod(self.requests, REQUESTS_PER_SECOND)
        template = self._templates[fifth]
        events = self.requests * PER_REQUEST + np.arange(PER_REQUEST)
        words = {name: digits(low) for name, low in fresh_values(events[template.with_row]).items()}
        words["rider_id"] += np.uint64(ord(":") - ord("0"))  # It has a colon and seven digits.
        words["id"] = digits(FIRST_ID + self._choose_keys(template, events))
        words["transaction"] = digits(10_000_000 + events % 90_000_000)
        words["second"] = digits(np.array([60_000_000 + second]))
        words["request"] = digits(np.array([10_000_000 + self.requests]))
        at_each_byte = np.ndarray(len(template.text) - 7, "<u8", template.text, strides=(1,))
        for name, places in template.places.items():
            at_each_byte[places] = words[name]
        self.requests += 1
        return template.text

    def rows_of(self, ids: Numbers, events: Numbers) -> pa.Table:
        """The rows that these events had."""
        rows = self._rows.take(events % self._rows.num_rows)
        low = fresh_values(events)
        whole = {name: rows[name].to_numpy() * 10**8 + low[name] for name in ("ts", "lat", "lon")}
        own = {
            "id": ids,
            "ts": (17 * 10**14 + whole["ts"]).astype("datetime64[us]"),
            "rider_id": low["rider_id"],
            "lat": (40 * 10**13 + whole["lat"]) / 1e13,
            "lon": (73 * 10**13 + whole["lon"]) / -1e13,
        }
        return pa.table({name: own.get(name, rows[name]) for name in rows.column_names})

    def changed_rows(self) -> pa.Table:
        """The live rows that an event has written."""
        keys = np.flatnonzero(self._last_event >= 0)
        return self.rows_of(FIRST_ID + keys, self._last_event[keys])

    def untouched_ids(self) -> pa.Table:
        return pa.table({"id": FIRST_ID + np.flatnonzero(self._last_event[: self.count] == NEVER)})
