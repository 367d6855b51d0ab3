"""Opens `taught.zip`. It imports no NumPy, so that `check` can read the labels quickly."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from appliance.errors import ApplianceError

NAME = "taught.zip"
INDEX = "index.json"
VERSION = 1


class DamagedError(ApplianceError):
    pass


@contextmanager
def opened(path: Path) -> Iterator[tuple[dict[str, Any], zipfile.ZipFile]]:
    """The index and the archive. An unexpected error in using them is taken for damage too."""
    try:
        # Opening a FIFO would block.
        if not path.is_file():
            raise ValueError("it is not a file")
        with zipfile.ZipFile(path) as archive:
            index = json.loads(archive.read(INDEX))
            if index["version"] > VERSION:
                raise ApplianceError(
                    f"{path} was written by a newer release; upgrade, or remove it"
                )
            yield index, archive
    except ApplianceError:
        raise
    except Exception as error:
        # Flipped bits surface from zipfile, its codecs and NumPy as a dozen kinds of error.
        fault = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise DamagedError(f"{path} cannot be read ({fault}); run appliance teach again") from None


def labels_in(index: dict[str, Any]) -> tuple[str, ...]:
    labels = index["labels"]
    if not isinstance(labels, list) or not all(isinstance(each, str) and each for each in labels):
        raise ValueError("its labels are not names")
    return tuple(labels)
