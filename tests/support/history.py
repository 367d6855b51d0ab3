"""Stored events, for the tests and the benchmark of the history."""

import random
import time
import uuid
from contextlib import closing
from dataclasses import replace

from appliance.events import Event
from appliance.geometry import Box
from appliance.history import database
from appliance.history.record import Record

_SUBJECT = {"kind": "person", "track": 1, "box": Box(0.4, 0.3, 0.1, 0.4)}


def record(unix_s, label="fall", event_type="action", camera="front", phase="end", **fields):
    """An event of an earlier boot, which began at that time and lasted 5 s."""
    length_s, ending = (5.0, "resolved") if phase == "end" else (0.0, None)
    event = Event(str(uuid.uuid4()), phase, event_type, label, 0, 0, 0.9, "why", **_SUBJECT)
    message = replace(event, ended=ending).message("porch", camera, 0) | fields
    return Record(message, "earlier", unix_s - 100, 100, 100 + length_s, unix_s + length_s)


def crossing(unix_s, line="gate", direction="in", **fields):
    return record(unix_s, line, "crossing", phase="once", direction=direction, **fields)


def store(state_dir, records):
    path = database.history_path(state_dir)
    if not path.exists():
        database.create(path)
    with closing(database.Database(path)) as disk, disk.transaction():
        disk.add(records)
    return path


def busy_month(count, seed=0):
    """Two cameras over 29 days: half crossings, nearly half visits, and a fall in a thousand."""
    chance, now_s = random.Random(seed), time.time()
    for index in range(count):
        unix_s, camera = now_s - 29 * 86400 * (1 - index / count), chance.choice(["front", "back"])
        if index % 1000 == 0:
            yield record(unix_s, camera=camera)
        elif (draw := chance.random()) < 0.5:
            line, direction = chance.choice(["gate", "till"]), chance.choice(["in", "out"])
            kind = chance.choice(["person", "vehicle"])
            yield crossing(unix_s, line, direction, camera=camera, kind=kind)
        else:
            name = ("person", "presence") if draw < 0.95 else ("door", "intrusion")
            yield record(unix_s, *name, camera)
