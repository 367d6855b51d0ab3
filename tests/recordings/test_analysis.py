from dataclasses import replace

from appliance.events import Event
from appliance.recordings.analysis import EndOfFile, FileEvent, Splice, Splicer


def test_events_that_are_open_at_a_splice_keep_their_ids_and_starts():
    def start(name, track, start_s, file=0):
        event = Event(name, "start", "action", "walk", start_s, start_s, 0.9, "", track=track)
        return FileEvent(file, event, 100.0 + start_s)

    def end(name, track, start_s):
        found = start(name, track, start_s, file=2)
        return replace(found, event=replace(found.event, phase="end", score=0.5, ended="resolved"))

    splices = Splice(7, {1: 7, 2: 6}), Splice(3, {5: 1})
    results = [start("a", 6, 1), start("b", 7, 2), splices[0], start("c", 3, 5, 1)]
    results += [end("x", 2, 3), end("c", 3, 5), splices[1], end("y", 5, 9)]
    ends = [found for found in Splicer().splice(results) if found.event.phase == "end"]
    assert [(e.event.id, e.event.track, e.start_unix_s, e.event.score) for e in ends] == [
        ("a", 6, 101, 0.9),
        ("c", 10, 105, 0.9),
        ("b", 7, 102, 0.9),
    ]

    other = end("z", 1, 3)
    other = replace(other, event=replace(other.event, label="run"))
    results = [start("a", 6, 1), splices[0], other, EndOfFile(2, 9, 9, is_end_of_stream=True)]
    *unlike, _ = Splicer().splice(results)
    phases = [(found.event.id, found.event.phase) for found in unlike]
    assert phases == [("a", "start"), ("z", "start"), ("z", "end"), ("a", "end")]
