"""`appliance teach`: new actions from a folder of clips for each label."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path

from pydantic import TypeAdapter, ValidationError
from rich.console import Console
from rich.progress import track
from rich.table import Table
from rich.text import Text

from appliance.accelerators import open_accelerator
from appliance.capture.file import VideoFile
from appliance.capture.pictures import Orientation
from appliance.config import CameraSettings
from appliance.config.fields import Name, problem_of
from appliance.errors import ApplianceError, CaptureError
from appliance.frame import Frame
from appliance.inference import custom_actions
from appliance.inference.custom_actions import (
    OTHER,
    Example,
    ExampleSet,
    cross_validate,
    fit,
)
from appliance.inference.heads import ACTIONS, Heads
from appliance.state.teaching import embed

MAX_LABELS = 20
MAX_CLIPS = 200
MAX_CLIP_S = 60.0
MAX_TOTAL_S = 1200.0
"""The clips are kept, at up to half a megabyte a second."""
_ADVISED_CLIPS = 5
_CONFUSED_SHARE = 0.25
_NOT_CLIPS = {"thumbs.db", "desktop.ini"}
_UNCHANGED = "nothing was changed"


def teach(folder: Path, state_folder: Path, settings: CameraSettings) -> None:
    custom_actions.refuse_newer(state_folder / custom_actions.TAUGHT_FILE)
    clips, problems = _find_clips(folder)
    _raise_if_any(problems)
    accelerator, everyday = open_accelerator("cpu"), Heads.shipped().everyday
    orientation = Orientation.from_settings(settings.rotate, settings.flip)
    examples: list[Example] = []
    example_sets: list[ExampleSet] = []
    for label, path in track(clips, "Teaching", console=Console(stderr=True)):
        try:
            examples.append(Example.record(label, _frames(path, orientation)))
        except CaptureError as error:
            problems.append(str(error))
            continue
        if sum(example.times_s[-1] for example in examples) > MAX_TOTAL_S:
            _raise_if_any(
                [*problems, f"the clips last over {MAX_TOTAL_S / 60:.0f} minutes; use fewer"]
            )
        example_sets.append(embed(examples[-1], accelerator))
        if not len(example_sets[-1].embeddings) and label != OTHER:
            problems.append(f"{path}: nothing in it moves for long enough; replace or remove it")
    _raise_if_any(problems)
    example_sets = [example_set for example_set in example_sets if len(example_set.embeddings)]
    head = fit(example_sets, everyday)
    custom_actions.save(state_folder, head, examples)

    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    confusion = cross_validate(example_sets, everyday)
    console.print(_confusion_table((*head.labels, OTHER), confusion))
    for advice in _advice(Counter(example_set.label for example_set in example_sets), confusion):
        console.print(advice)
    console.print(f"Taught {', '.join(head.labels)}; saved in {state_folder}.")
    if "action" not in settings.events:
        console.print('This camera reports no actions: add "action" to its events.')


def _raise_if_any(problems: Sequence[str]) -> None:
    if problems:
        raise ApplianceError("\n".join([*problems, _UNCHANGED]))


def _entries(folder: Path) -> list[Path]:
    """Without the files that desktops leave behind."""
    try:
        return sorted(
            path
            for path in folder.iterdir()
            if not path.name.startswith(".") and path.name.lower() not in _NOT_CLIPS
        )
    except OSError as error:
        raise ApplianceError(f"cannot read {folder}: {error.strerror}; {_UNCHANGED}") from None


def _find_clips(folder: Path) -> tuple[list[tuple[str, Path]], list[str]]:
    clips, problems = [], []
    for entry in _entries(folder):
        label = OTHER if entry.name.lower() == OTHER else entry.name
        if not entry.is_dir():
            problems.append(f"{entry}: put each clip in a folder named for its action")
        elif problem := _label_problem(label):
            problems.append(f"{entry}: {problem}")
        elif paths := _entries(entry):
            clips += [(label, path) for path in paths]
        else:
            problems.append(f"{entry}: this folder is empty; add clips or remove it")
    labels = {label for label, _ in clips} - {OTHER}
    if not labels and not problems:
        problems.append(f"{folder}: no actions to teach; put clips in {folder / 'LABEL'}")
    if len(labels) > MAX_LABELS or len(clips) > MAX_CLIPS:
        problems.append(f"{folder}: teach at most {MAX_LABELS} actions from {MAX_CLIPS} clips")
    return clips, problems


def _label_problem(label: str) -> str | None:
    if label != OTHER and label.lower() in ACTIONS:
        return f'"{label.lower()}" is built in; give this action another name'
    try:
        TypeAdapter(Name).validate_python(label)
    except ValidationError as error:
        return problem_of(error.errors()[0])
    return None


def _frames(path: Path, orientation: Orientation) -> Iterator[Frame]:
    with VideoFile(path, orientation) as video:
        for frame in video:
            if frame.time_s > MAX_CLIP_S:
                raise CaptureError(f"{path}: over {MAX_CLIP_S:.0f} s; cut it down to the action")
            yield frame
    if video.damage:
        raise CaptureError(f"{path}: {video.damage}")


def _confusion_table(labels: Sequence[str], confusion: Counter[tuple[str, str]]) -> Table:
    table = Table(caption="Each clip is judged by what the other clips teach.")
    table.add_column("clips of", overflow="fold")
    for label in labels:
        table.add_column(Text(f"taken for {label}"), justify="right", overflow="fold")
    for label in labels:
        if any(row := [confusion[label, predicted] for predicted in labels]):
            table.add_row(Text(label), *map(str, row))
    return table


def _advice(clips: Counter[str], confusion: Counter[tuple[str, str]]) -> Iterator[str]:
    for first, second in combinations(sorted({*clips, OTHER}), 2):
        mixed, both = (
            confusion[first, second] + confusion[second, first],
            clips[first] + clips[second],
        )
        if mixed >= _CONFUSED_SHARE * both:
            yield (
                f'"{first}" and "{second}" cannot be told apart: {mixed} of {both} clips were '
                "taken for each other. Add clips, film closer, or merge them."
            )
    for label, count in clips.items():
        if count < _ADVISED_CLIPS and label != OTHER:
            yield f'"{label}" has {count} of the {_ADVISED_CLIPS} or more clips that it needs.'
