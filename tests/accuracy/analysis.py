"""Runs `appliance analyze` as a user would, and reads what it wrote."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

_Key = TypeVar("_Key")


@dataclass
class Analysis:
    events: list[dict[str, Any]] = field(default_factory=list)
    trace: list[dict[str, Any]] = field(default_factory=list)

    def started(self, event_type: str, label: str | None = None) -> list[dict[str, Any]]:
        """One message for each event of a type: its `start` or `once`."""
        return [
            event
            for event in self.events
            if event["phase"] != "end"
            and event["type"] == event_type
            and label in (None, event["label"])
        ]

    def first(self, name: str, event_type: str, *labels: str) -> list[str]:
        """The clip's name and the time of its first event with each of the labels, if any."""
        firsts = (event for label in labels for event in self.started(event_type, label)[:1])
        return [f"{event['label']} in {name} at {event['offset']:.1f} s" for event in firsts]


def appliance(*arguments: str | Path) -> str:
    """Runs a command and returns its standard output."""
    command = [sys.executable, "-m", "appliance", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"appliance {arguments[0]} exited {done.returncode}: {done.stderr}")
    return done.stdout


def analyze(
    videos: Sequence[Path],
    camera: Mapping[str, Any] | None = None,
    *,
    trace: bool = False,
    options: Sequence[str | Path] = (),
) -> dict[Path, Analysis]:
    """`camera` holds any settings that differ from the defaults."""
    results = {video: Analysis() for video in videos}
    with tempfile.TemporaryDirectory() as folder:
        config, trace_file = Path(folder, "appliance.yaml"), Path(folder, "trace.jsonl")
        arguments = [*videos, *options]
        if camera:
            cameras = {"camera": {"source": str(videos[0].resolve()), **camera}}
            config.write_text(json.dumps({"state_dir": folder, "cameras": cameras}))
            arguments += ["--config", config]
        if trace:
            arguments += ["--trace", trace_file]
        for event in map(json.loads, appliance("analyze", *arguments).splitlines()):
            results[Path(event["file"])].events.append(event)
        if trace:
            for line in map(json.loads, trace_file.read_text().splitlines()):
                results[Path(line["file"])].trace.append(line)
    return results


def analyze_each(videos: Mapping[_Key, Path], *, trace: bool = False) -> dict[_Key, Analysis]:
    """With default settings, in one run, under the caller's own keys."""
    results = analyze([*dict.fromkeys(videos.values())], trace=trace)
    return {key: results[video] for key, video in videos.items()}
