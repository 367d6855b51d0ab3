"""The photographs of empty rooms, split as for the detector's training."""

import zipfile
from functools import cache

from appliance.frame import Image
from models import splits
from models.detector.photos import ROOMS, split_of, stills
from models.footage import DATA

_ARCHIVE = DATA / "stills" / f"{ROOMS}.zip"


@cache
def photographs(split: splits.Split) -> dict[str, Image]:
    """By the name of the file."""
    with zipfile.ZipFile(_ARCHIVE) as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".webp"))
    own = [name for number, name in enumerate(names) if split_of(ROOMS, number) == split]
    return {name: photo.luma for name, photo in zip(own, stills(_ARCHIVE, split), strict=True)}


@cache
def grounds(split: splits.Split) -> list[Image]:
    """Those with nothing labelled in them, to render scenes over."""
    return [each.luma for each in stills(_ARCHIVE, split) if not len(each.objects) + len(each.beds)]
