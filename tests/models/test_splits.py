import csv

from models import splits
from models.footage import ACTIONS

SPLITS = ("train", "validation", "test")


def test_no_person_film_or_source_is_in_two_splits():
    for subjects in splits.manifest()["actions"].values():
        listed = [subject for split in subjects.values() for subject in split]
        assert len(listed) == len(set(listed))


def test_every_labelled_clip_is_in_a_split(footage):
    for name in splits.manifest()["actions"]:
        with (ACTIONS / name / "labels.csv").open() as file:
            files = {row["file"] for row in csv.DictReader(file)}
        assert files == {clip.path.name for s in SPLITS for clip in splits.actions(name, s)}


def test_no_clip_is_in_two_splits(footage):
    for name in splits.manifest()["actions"]:
        paths = [clip.path for split in SPLITS for clip in splits.actions(name, split)]
        assert len(paths) == len(set(paths)), name


def test_no_scene_is_in_two_splits(footage):
    paths = [scene.path for split in SPLITS for scene in splits.scenes(split)]
    assert len(paths) == len(set(paths)) > 50


def test_the_benchmark_sets_neither_train_nor_choose(footage):
    for split in ("train", "validation"):
        assert not splits.actions("urfd", split) + splits.actions("mpfdd", split)
        for scene in splits.scenes(split):
            name = scene.path.relative_to(footage).as_posix()
            assert not any(kept in name for kept in ("ped2", "umn", "day09", "upcam/test"))


def test_hits_at_things_are_all_training_clips(footage):
    hits = [clip for clip in splits.actions("hmdb51", "train") if splits.hits_a_thing(clip)]
    assert {clip.subject for clip in hits} == set(splits.manifest()["hit_things"])
    assert {clip.label for clip in hits} == {"hit"}
