"""The labels of a rendered figure, for each of its poses."""

from collections.abc import Sequence

import numpy as np

from models.synthetic.figures.routine import RATE_HZ, Routine
from models.synthetic.figures.skeleton import INDEX, OTHER_SIDE, Array, Joint, joints
from models.training.labels import AFTERMATH_S, HARMLESS, SURE_FALL_S, Label, label, with_stance

_BLOWS = {"punch", "kick", "push", "grapple", "recoil"}


def labels_of(routine: Routine, others: Sequence[Routine]) -> list[Label]:
    body = joints(routine.poses)
    stances = _stances(routine, body, others)
    activities, labels = routine.activities, []
    fell = landed = -10 * RATE_HZ
    for moment, activity in enumerate(activities):
        activity = activities[1] if moment == 0 else activity
        pelvis, head = body[moment, [Joint.PELVIS, Joint.HEAD], 1]
        posture = _posture(pelvis, head, routine.poses[moment, INDEX["lift"]])
        if activity == "fall":
            landed = moment
        elif activity == "topple" and activities[moment - 1] != "topple":
            fell = moment
        since_s = (moment - landed) / RATE_HZ
        if since_s <= SURE_FALL_S and head < 0.8:
            action = "fall"
        elif since_s <= AFTERMATH_S or (activity == "topple" and moment - fell > 8):
            action = "fall other"
        elif activity in _BLOWS:
            action = "fight"
        else:
            is_settled = activities[max(moment - 12, 1)] == activity or moment < 12
            action = activity if activity in ("walk", "run") else "other"
            action = action if is_settled else HARMLESS
        labels.append(with_stance(label("person", action, posture, activity), stances[moment]))
    return labels


def as_puppet(known: Label) -> Label:
    """A puppet glides with stiff limbs, which must not be learnt as walking."""
    harmless = label(action=HARMLESS)[1]
    return known[0], harmless if known[1] | harmless == harmless else known[1], *known[2:4], 0


def _posture(pelvis_m: float, head_m: float, lift_m: float) -> str:
    if pelvis_m < 0.27 or (head_m < 0.45 and pelvis_m < 0.45):
        return "down"
    if head_m > 1.4 and pelvis_m > 0.75:
        return "upright"
    return (
        "low upright" if head_m > 1.28 else "low down" if head_m < 0.8 and lift_m < 0.2 else "low"
    )


def _stances(routine: Routine, body: Array, others: Sequence[Routine]) -> Array:
    """For each moment, fifteen measures of the body, each against four thresholds."""

    def both(joint: int) -> Array:
        return body[:, [joint, joint + OTHER_SIDE]]

    def velocity(points: Array) -> Array:
        return np.asarray(
            (points - points[np.maximum(np.arange(len(points)) - 4, 0)]) * RATE_HZ / 4
        )

    def length(vectors: Array) -> Array:
        return np.asarray(np.linalg.norm(vectors, axis=-1))

    pelvis, head = body[:, Joint.PELVIS], body[:, Joint.HEAD]
    wrists, ankles = (both(joint) - pelvis[:, None] for joint in (Joint.WRIST, Joint.ANKLE))
    spine = (head - pelvis) / length(head - pelvis)[:, None]
    raised = (wrists * spine[:, None]).sum(-1)
    reach = length(wrists - raised[..., None] * spine[:, None])
    nearest = np.full(len(body), 9.0)
    for other in others:
        there = other.poses[np.minimum(np.arange(len(body)), len(other.poses) - 1), :2]
        nearest = np.minimum(nearest, length(there - routine.poses[:, :2]))
    measures = [
        (-head[:, 1], (-1.45, -1.15, -0.8, -0.45)),
        (-pelvis[:, 1], (-0.8, -0.6, -0.4, -0.22)),
        (np.degrees(np.arccos(spine[:, 1])), (14, 27, 45, 70)),
        (raised.max(1), (0.05, 0.25, 0.45, 0.7)),
        (raised.min(1), (0.05, 0.25, 0.45, 0.7)),
        (reach.max(1), (0.32, 0.42, 0.52, 0.6)),
        (reach.min(1), (0.32, 0.42, 0.52, 0.6)),
        (length(ankles[:, 0] - ankles[:, 1]), (0.3, 0.45, 0.6, 0.8)),
        (np.ptp(ankles[..., 1], axis=1), (0.1, 0.2, 0.35, 0.55)),
        (routine.poses[:, [INDEX["knee_l"], INDEX["knee_r"]]].max(1), (25, 50, 80, 110)),
        (length(velocity(wrists)).max(1), (0.3, 0.8, 1.6, 3)),
        (length(velocity(ankles)).max(1), (0.3, 0.8, 1.6, 3)),
        (length(velocity(pelvis)[:, ::2]), (0.2, 0.7, 1.5, 2.5)),
        (-velocity(head)[:, 1], (0.25, 0.7, 1.4, 2.4)),
        (-nearest, (-1.6, -1.1, -0.75, -0.45)),
    ]
    return np.hstack([values[:, None] > steps for values, steps in measures])
