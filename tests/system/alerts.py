"""Falls go to ntfy, an SMTP server and a webhook, through kills, refusals and hangs.

Needs ntfy. A repeat is a second message with the same news of the same fall.
"""

import random
import re
import time
from collections import Counter
from pathlib import Path

from tests.support.device import Process, write_config
from tests.support.mosquitto import TIMEOUT_S, eventually
from tests.support.staged import Stage
from tests.support.targets import SECRET, Ntfy, Smtp, Webhook

NUMBERED = "tests.support.numbered"
KILLS = 25
# Long enough for the device to give the attempt up.
LONG_HANG_S = 25


class FaultInjector:
    def __init__(self, config, ntfy, smtp, webhook):
        self.done = Counter()
        self._config, self._ntfy, self._smtp, self._webhook = config, ntfy, smtp, webhook
        self._audit = Path(f"{config}.audit")
        self._audit.touch()
        self._rng = random.Random(7)
        self.process = Process(config, NUMBERED)

    def stored_falls(self):
        stored, queued = set(), set()
        for step, *words in map(str.split, self._audit.read_text().splitlines()):
            if step == "queued" and words[1] == "start":
                queued.add(words[0])
            elif step in ("stored", "started"):
                stored |= queued if step == "stored" else set()
                queued = set()
        return stored

    def inject(self):
        before = self.stored_falls()
        eventually(lambda: self.stored_falls() != before, "a fall", 5 * TIMEOUT_S)
        # Mostly while its messages are on their way.
        time.sleep(self._rng.expovariate(20))
        faults = [self.kill_service, self.kill_ntfy, self.refuse, self.hang]
        self._rng.choices(faults, [4, 1, 1, 1])[0]()

    def kill_service(self):
        assert self.process.is_running, self.process.log
        self.process.kill()
        assert not re.search(f"Traceback|{SECRET}", self.process.log), self.process.log
        self.done["service killed"] += 1
        self.process = Process(self._config, NUMBERED)

    def kill_ntfy(self):
        self._ntfy.kill()
        self.done["ntfy killed"] += 1
        self._pause()
        self._ntfy.start()

    def refuse(self):
        self._smtp.refusal, self._webhook.status = "451 later", self._rng.choice([401, 429, 503])
        self.done["refusals"] += 1
        self._pause()
        self._smtp.refusal, self._webhook.status = None, 200

    def hang(self):
        self._ntfy.freeze()
        self._webhook.freeze()
        self.done["hangs"] += 1
        if self.done["hangs"] == 1:
            time.sleep(LONG_HANG_S)
        self._pause()
        self._ntfy.thaw()
        self._webhook.thaw()

    def _pause(self):
        time.sleep(self._rng.uniform(0.5, 3))
        if self._rng.random() < 0.3:
            self.kill_service()


def test_no_fall_alert_is_lost_and_a_kill_repeats_one_at_most(tmp_path):
    stage = Stage(tmp_path)
    stage.cue("churn 0.2")
    with Ntfy(tmp_path) as ntfy, Smtp() as smtp, Webhook() as webhook:
        texts = {
            "ntfy": lambda: [each["message"] for each in ntfy.messages()],
            "SMTP": lambda: [each.get_content() for each in smtp.messages],
            "webhook": lambda: [each["message"] for each in webhook.messages],
        }
        notify = [{"url": url, "events": "fall"} for url in (ntfy.url(), smtp.url, webhook.url)]
        config = write_config(tmp_path, None, {"front": stage.camera()}, notify=notify)
        injector = FaultInjector(config, ntfy, smtp, webhook)

        def news(target):
            found = (re.search(r"id=(\S+) .*?\. (.{16})", text) for text in texts[target]())
            return Counter(each.groups() for each in found)

        def lost(target):
            return injector.stored_falls() - {event_id for event_id, _ in news(target)}

        try:
            while injector.done["service killed"] < KILLS:
                injector.inject()
            injector.process.wait_for_log("front: online")
            stage.cue("")
            time.sleep(1)
            eventually(lambda: not any(map(lost, texts)), "the backlog", 300)
            assert injector.process.stop() == 0
        finally:
            injector.process.kill()
        done = injector.done
        print(f"\n{dict(done)}: {len(injector.stored_falls())} falls")
        for target in texts:
            counts = news(target)
            repeats = counts.total() - len(counts)
            print(
                f"{target}: {counts.total()} messages, {len(lost(target))} falls lost, {repeats} "
                f"repeats, and none more than {max(counts.values()) - 1}"
            )
            # A server that is killed, or given up on, may have taken the message.
            unanswered = done["ntfy killed"] + 1 if target == "ntfy" else 0
            assert not lost(target)
            assert repeats <= done["service killed"] + unanswered
