"""UMN indoor: six takes of a crowd that suddenly scatters."""

from models.footage import SCENES
from tests.accuracy.anomalies import learn_and_analyze
from tests.accuracy.figure import Figure

FPS = 30
# From the notes that come with the footage. The publishers' own caption is a second or more late.
FIRST_RUNNING_FRAMES = (159, 280, 247, 229, 371, 228)
IN_TIME_S = 2.0


def measure(quick: bool) -> list[Figure]:
    train, test = (sorted(SCENES.glob(f"umn/{part}/*.mp4")) for part in ("train", "test"))
    results = learn_and_analyze(train, test)
    delays_s = [
        [event["offset"] - frame / FPS for event in results[video].started("anomaly")]
        for video, frame in zip(test, FIRST_RUNNING_FRAMES, strict=True)
    ]
    in_time = sum(any(0 <= delay_s <= IN_TIME_S for delay_s in take) for take in delays_s)
    early = sum(delay_s < 0 for take in delays_s for delay_s in take)
    firsts = ", ".join(f"{take[0]:.1f}" if take else "none" for take in delays_s)
    return [
        Figure("UMN panics reported within 2 s, of 6", in_time, detail=f"{firsts} s"),
        Figure("UMN alarms before the running", early),
        Figure("UMN events in all", sum(map(len, delays_s))),
    ]
