"""Gives the outbox's entries their time of day, by a wall clock that may be unset or jump."""

from appliance import clock
from appliance.events import utc_text
from appliance.publish.entry import Entry, Message
from appliance.publish.progress import Progress

MOST_CORRECTIONS = 50


class Dating:
    def __init__(self, progress: Progress) -> None:
        self.boot = clock.boot_id()
        self._progress = progress
        self._epoch_s = float("-inf")

    def entry(
        self, number: int, message: Message, start_s: float, time_s: float, start: Entry | None
    ) -> Entry:
        anchor, epoch_s = number, self._epoch_s
        if start and not self._was_sent_with_unset_clock(start):
            anchor, epoch_s = start.anchor, start.epoch_s
        start_number, boot = (start.number, start.boot) if start else (number, self.boot)
        return Entry(number, start_number, message, boot, start_s, time_s, epoch_s, anchor)

    def render(self, entry: Entry) -> Message:
        epoch_s = self._epoch_of(entry)
        start, time = utc_text(epoch_s + entry.start_s), utc_text(epoch_s + entry.time_s)
        doubt = {} if clock.is_set(epoch_s + entry.time_s) else {"clock_unset": True}
        return entry.message | {"start": start, "time": time} | doubt

    def follow_clock(self) -> bool:
        """After a jump, gives this boot's unsent entries their right time and returns true."""
        epoch_s, progress = clock.epoch_s(), self._progress
        if abs(epoch_s - self._epoch_s) < clock.SMALLEST_JUMP_S:
            return False
        now_s = clock.since_boot_s()
        if clock.is_set(self._epoch_s + now_s) and not clock.is_set(epoch_s + now_s):
            return False
        self._epoch_s = epoch_s
        if progress.last > progress.sealed and clock.is_set(epoch_s + now_s):
            span = self.boot, progress.sealed
            kept = [old for old in progress.corrections if tuple(old[:2]) != span]
            progress.corrections = [*kept, (*span, progress.last, epoch_s)][-MOST_CORRECTIONS:]
        return True

    def _epoch_of(self, entry: Entry) -> float:
        for boot, after, last, epoch_s in reversed(self._progress.corrections):
            if boot == entry.boot and after < entry.anchor <= last:
                return epoch_s
        return entry.epoch_s

    def _was_sent_with_unset_clock(self, entry: Entry) -> bool:
        is_sealed = entry.boot == self.boot and entry.number <= self._progress.sealed
        return is_sealed and not clock.is_set(self._epoch_of(entry) + entry.time_s)
