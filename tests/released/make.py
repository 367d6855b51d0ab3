"""Writes `state/` and `expected.json` with a checkout of the release, from rendered video alone.

    git worktree add /tmp/release 50fe447 && python -m tests.released.make /tmp/release

The release learns a scene and two actions, is disarmed, sees a crossing and two falls while its
broker is away, and is killed during the second fall. `expected.json` is what the release itself
then delivers from that state. Never remake these with later code: add a folder for each release.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from models.synthetic.figures import falls
from models.synthetic.figures.routine import Routine
from models.synthetic.figures.skeleton import pose
from tests.support import figures
from tests.support.device import BASE, write_config
from tests.support.mosquitto import Mosquitto, Subscriber, eventually
from tests.support.videos import write_video

HERE = Path(__file__).parent
# Appearance is judged only after 100 sightings, and a walk gives about two.
WALKS = 56
GESTURES = {
    "wave": (0.4, pose(wing=165, elbow=30), pose(wing=70)),
    "bow": (0.7, pose(pitch=70, bend=25, hip=85, arm=70), pose(bend=10)),
}


def film(path, routine):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_video(path, figures.film(routine), rate=figures.FPS)


def gesture(path, label, seed, seconds_in_all=2.5):
    seconds, first, second = GESTURES[label]
    routine = Routine(np.random.default_rng(seed), x=seed % 3 - 1, heading=115 + 12 * (seed % 5))
    while routine.duration_s < seconds_in_all:
        routine.move(label, seconds, first, aside=0.15).move(label, seconds, second, aside=0.15)
    return film(path, routine)


def walk(path, seed, leftwards=False):
    way = -1 if leftwards else 1
    routine = Routine(np.random.default_rng(seed), x=-3.2 * way, heading=90 * way)
    return film(path, routine.rest(1).walk(7, 1.0))


def trolley(path):
    """A striped box that goes the way of the walkers, at their speed."""
    pictures = [figures.room() for _ in range(70)]
    for number, picture in enumerate(pictures):
        right = 5 * (number - 10)
        for left in range(right - 70, right, 14):
            picture[70:150, max(left, 0) : max(left + 14, 0)] = 20 + 90 * ((right - left) // 14 % 2)
    return write_video(path, pictures, rate=figures.FPS)


def configure(folder, broker, video=None, **more):
    """By default the camera sees an empty room."""
    video = video or write_video(folder / "empty.mp4", [figures.room()] * 10, rate=figures.FPS)
    camera = {
        "source": video,
        "loop": True,
        "evidence": "clips",
        "lines": {"door": {"from": [0.25, 0], "to": [0.25, 1], "names": {"right": "in"}}},
    }
    return write_config(folder, broker, {"front": camera}, {"commands": True}, **more)


def main(release, folder):
    program, state = [sys.executable, "-E", "-m", "appliance"], folder / "state"

    def run(*arguments):
        subprocess.run([*program, *arguments, "--state", state / "front"], cwd=release, check=True)

    @contextmanager
    def serving(config):
        with subprocess.Popen([*program, "run", config], cwd=release) as process:
            try:
                yield
            finally:
                process.kill()

    run("learn", *(walk(folder / f"walk-{seed}.mp4", seed) for seed in range(WALKS)))
    for seed in range(4):
        label = [*GESTURES][seed // 2]
        gesture(folder / "clips" / label / f"{seed}.mp4", label, seed, 1.4)
    run("teach", folder / "clips")

    broker = Mosquitto(folder)
    with broker, Subscriber(broker) as seen, serving(configure(folder, broker)):
        seen.wait_for(f"{BASE}/front/available", "online")
        seen.publish(f"{BASE}/front/armed/set", "OFF")
        seen.wait_for(f"{BASE}/front/armed/state", "OFF")
        time.sleep(2)
    routine = falls.fall(figures.enter().rest(18, 0).walk(0.5)).rest(4, 0)
    routine = falls.fall(falls.get_up(routine).rest(4), "backward").rest(40, 0)
    with serving(configure(folder, broker, film(folder / "falls.mp4", routine))):
        eventually(lambda: len([*state.glob("front/evidence/action-*.jpg")]) == 2, timeout_s=90)
        time.sleep(15)  # The clip runs on for 10 s.
    shutil.copytree(state, HERE / "state", ignore=shutil.ignore_patterns("control"))  # A socket.

    with broker, Subscriber(broker) as seen, serving(configure(folder, broker)):
        seen.wait_for(f"{BASE}/stats", lambda sent: sent.json["uptime_s"] > 5)
    expected = {"events": seen.events(), "state": seen.on(f"{BASE}/front/state")[-1].json}
    (HERE / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(sys.argv[1]), Path(name))
