import numpy as np

from models import company, splits


def test_a_guest_is_pasted_in_and_never_falls(footage):
    clips = {clip.path.stem: clip for clip in splits.actions("le2i", "train")}
    host, guest = clips["coffee-016"], clips["coffee-021"]
    assert company.hosts([host, clips["coffee-035"]]) == [host]
    assert company.guests([host, guest]) == [guest]
    assert np.array_equal(company.in_company(host, [], 60), company.shots(host)[-1].picture)
    # The guest falls at 5 s, and then lies below row 90.
    for time_s in (4, 7, 8, 17):
        alone, joined = (company.in_company(host, others, time_s) for others in ([], [guest]))
        rows, _ = (alone != joined).nonzero()
        assert len(rows) > 1000
        assert rows.min() < 90
