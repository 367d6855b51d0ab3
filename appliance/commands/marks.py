"""`appliance marks`: lists what a camera has been told is normal, and undoes it."""

import os
from collections.abc import Sequence
from contextlib import closing
from datetime import tzinfo
from pathlib import Path

from appliance.clock import parse_iso
from appliance.errors import ApplianceError, UsageError
from appliance.history.database import FILE_ERRORS, Database, describe_error, history_path
from appliance.state.mark_store import Mark, list_marks, undo_mark


def marks(folder: Path, timezone: tzinfo, undo: Sequence[str]) -> None:
    _require_access(folder)
    listed = list_marks(folder)
    if not undo:
        print("\n".join(_line(mark, timezone) for mark in listed) or f"{folder} holds no marks.")
        return
    known = [mark.id for mark in listed]
    if unknown := [each for each in undo if each != "all" and each not in known]:
        raise UsageError(f'--undo: there is no mark "{unknown[0]}"; leave out --undo to list them')
    undone = []
    try:
        for mark in listed:
            if ("all" in undo or mark.id in undo) and undo_mark(folder, mark.id):
                undone.append(mark.id)
                print(f"undone: {_line(mark, timezone)}")
    finally:
        _take_back_verdicts(history_path(folder.absolute().parent), undone)


def _take_back_verdicts(path: Path, event_ids: Sequence[str]) -> None:
    """A folder that was named with --state may have no history beside it."""
    if not (event_ids and path.exists()):
        return
    try:
        with closing(Database(path)) as disk, disk.transaction():
            for event_id in event_ids:
                disk.set_verdict(event_id, None)
    except FILE_ERRORS as error:
        problem = f"{path} {describe_error(error)}"
        raise ApplianceError(f'{problem}, so it still has the verdict "normal"') from None


def _require_access(folder: Path) -> None:
    """Or a folder that may not be entered would seem to hold no marks."""
    try:
        os.scandir(folder).close()
    except PermissionError:
        raise ApplianceError(f"only the service's user may enter {folder}; use sudo") from None
    except OSError:
        return


def _line(mark: Mark, timezone: tzinfo) -> str:
    moment = mark.time and parse_iso(mark.time)
    when = f"{moment.astimezone(timezone):%Y-%m-%d %H:%M}" if moment else "time unknown"
    place = "at [{:.2f}, {:.2f}, {:.2f}, {:.2f}]".format(*mark.box) if mark.box else "anywhere"
    note = "" if mark.is_active else "; not applied, as another model made it"
    return f"{mark.id}  {when}  {mark.title}, {place}{note}"
