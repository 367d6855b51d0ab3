"""Notifications in plain text, as a person would write them: what, where, when, and what now."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, tzinfo

from appliance.apprise_url import Notification, Tone
from appliance.notify.alerts import Alert, Moment
from appliance.notify.escalation import Batch

MAX_SUMMARY_LINES = 10
MAX_REASON_CHARACTERS = 400

_ONSETS = {"gradual": "sank to the floor", "unseen": "was found on the floor"}
_FALL_ENDINGS = {
    "lost": "The camera lost sight of them",
    "offline": "The camera stopped working",
    "disarmed": "Fall detection was switched off",
    "shutdown": "The device was stopped",
    "eof": "The video ended",
}
_DISMISSED = "It was marked as a false alarm."
_SEEN = "Someone is dealing with it."


def heading(alert: Alert, device: str) -> str:
    """Such as "Fall in lounge", or "Camera offline (lounge)"."""
    name, where = _sentence_case(alert.name), alert.event["camera"] or device
    return f"{name} in {where}" if alert.event["type"] == "action" else f"{name} ({where})"


@dataclass(frozen=True)
class Writer:
    device: str
    timezone: tzinfo
    now: Moment

    def write(self, batch: Batch, key: str) -> Notification:
        """For the target with this key."""
        if (first := batch.subject) is None:
            return self._summary(batch)
        is_first = not first.places.get(key)
        if first.is_test:
            return self._test(first, is_first)
        return self._fall(first, is_first) if first.is_fall else self._other(batch, is_first)

    def _fall(self, alert: Alert, is_first: bool) -> Notification:
        what = _ONSETS.get(alert.event.get("onset", ""), "fell")
        story = f"Someone {what} in {self._place(alert)} {self._when(alert.began)}."
        if alert.is_dismissed:
            news, state = "false alarm", _DISMISSED
        elif alert.ended and alert.ending == "resolved":
            news, state = "they got up", f"They got up {self._when(alert.ended)}."
        elif alert.ended and alert.ending:
            cause = _FALL_ENDINGS.get(alert.ending, "The camera stopped following them")
            news = "they may still be down"
            state = f"{cause} {self._when(alert.ended)}, so they may still be down."
        elif (down_s := alert.began.age_s(self.now)) >= 60:
            news, state = "still down", f"They are still down after {_duration(down_s)}."
        else:
            news, state = "" if is_first else "still down", "They are still down."
        if alert.verdict == "seen" and not alert.is_over:
            news, state = "someone is dealing with it", f"{state} {_SEEN}"
        elif not alert.closed and (not is_first or alert.raised.age_s(self.now) >= 60):
            state += " Nobody has answered yet."
        title = heading(alert, self.device) + (f": {news}" if news else "")
        is_urgent = not alert.closed or (is_first and not alert.verdict)
        calm: Tone = "success" if alert.is_over else "info"
        return Notification(title, f"{story} {state}", "failure" if is_urgent else calm)

    def _other(self, batch: Batch, is_first: bool) -> Notification:
        alert, *folded = batch.alerts
        when = self._when(alert.began)
        sentences = [f"{_sentence_case(when)}, {self._place(alert)}: {_reason(alert)}."]
        news, state = self._state(alert, is_first)
        sentences += [state] if state else []
        if folded:
            since = self._when(max((a.began for a in batch.alerts), key=self._age_s))
            news = f"{len(batch.alerts)} times"
            sentences.append(f"It has happened {news}, first {since}.")
        title = heading(alert, self.device) + (f": {news}" if news else "")
        calm: Tone = "success" if alert.stage == "resolved" else "info"
        is_calm = alert.closed and not is_first
        return Notification(title, " ".join(sentences), calm if is_calm else "warning")

    def _state(self, alert: Alert, is_first: bool) -> tuple[str, str]:
        """For the title, and for the body."""
        if alert.is_dismissed:
            return "false alarm", _DISMISSED
        if alert.ended and alert.ending == "resolved":
            return "" if is_first else "over", f"It ended {self._when(alert.ended)}."
        if alert.ended and alert.ending == "lost":
            return "out of sight", f"The camera lost sight of it {self._when(alert.ended)}."
        if alert.ended and alert.ending != "once":
            return "", f"The camera stopped following it {self._when(alert.ended)}."
        if alert.verdict and not alert.ended:
            return "someone is dealing with it", _SEEN
        if is_first:
            return "", ""
        return "still going on", "It is still going on, and nobody has answered yet."

    def _test(self, alert: Alert, is_first: bool) -> Notification:
        title = f"Test: {heading(alert, self.device)}"
        if not is_first:
            answer = _DISMISSED if alert.is_dismissed else _SEEN
            return Notification(title, f"Your answer reached {self.device}. {answer}", "info")
        body = f"A test from {self._place(alert)} {self._when(alert.began)}. Nothing has happened."
        return Notification(title, body, "failure" if alert.is_fall else "warning")

    def _summary(self, batch: Batch) -> Notification:
        counts, latest = Counter(batch.tally), dict[str, Alert]()
        for alert in sorted(batch.alerts, key=lambda alert: -self._age_s(alert.began)):
            counts[name := heading(alert, self.device)] += 1
            latest[name] = alert
        lines = []
        for name, count in counts.most_common(MAX_SUMMARY_LINES):
            if not (last := latest.get(name)):
                lines.append(f"{name}: {count} more.")
            elif count == 1:
                lines.append(f"{name} {self._when(last.began)}: {_reason(last)}.")
            else:
                lines.append(f"{name}: {count} times, last {self._when(last.began)}.")
        if rest := sum(count for _, count in counts.most_common()[MAX_SUMMARY_LINES:]):
            lines.append(f"And {rest} more.")
        title = f"{counts.total()} earlier alerts from {self.device}"
        return Notification(title, "\n".join(["These have ended or been answered.", *lines]))

    def _place(self, alert: Alert) -> str:
        camera = alert.event["camera"]
        zones = [zone for zone in alert.event.get("zones", ()) if zone != alert.event["label"]]
        return f"{camera} ({', '.join([*zones[:3], self.device])})" if camera else self.device

    def _when(self, moment: Moment) -> str:
        if (unix_s := moment.true_unix_s(self.now)) is None:
            if moment.boot != self.now.boot:
                return "before the device restarted"
            age_s = self._age_s(moment)
            return "just now" if age_s < 60 else f"{_duration(age_s)} ago"
        local = datetime.fromtimestamp(unix_s, self.timezone)
        is_today = local.date() == datetime.fromtimestamp(self.now.unix_s, self.timezone).date()
        return f"at {local:%H:%M}" + ("" if is_today else f" on {local:%a} {local.day} {local:%b}")

    def _age_s(self, moment: Moment) -> float:
        return moment.age_s(self.now)


def _reason(alert: Alert) -> str:
    return str(alert.event["reason"])[:MAX_REASON_CHARACTERS].rstrip(".")


def _sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def _duration(seconds: float) -> str:
    hours, minutes = divmod(int(seconds // 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
