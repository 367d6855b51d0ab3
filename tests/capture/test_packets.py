from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from appliance.capture.packets import PacketRing

CODECS = [SimpleNamespace(template="h264"), SimpleNamespace(template="hevc")]


def packet(time_s, is_key, size=1, codec=0):
    return SimpleNamespace(time_s=time_s, is_key=is_key, size=size, codec=CODECS[codec])


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 60), st.sampled_from([0] * 9 + [1]))))
def test_ring_holds_a_bounded_unbroken_tail_that_begins_with_a_key_frame(stream):
    ring, packets = PacketRing(5, 100), [packet(at, *each) for at, each in enumerate(stream)]
    for count, each in enumerate(packets, 1):
        ring.add(each)
        if kept := ring.since(-1):
            assert kept == packets[count - len(kept) : count]
            assert kept[0].is_key
            assert sum(each.size for each in kept) <= 100
            assert all(each.codec is kept[0].codec for each in kept)


def test_ring_keeps_its_duration_rounded_up_to_a_whole_gop():
    ring = PacketRing(duration_s=10)
    for time_s in range(100):
        ring.add(packet(time_s, time_s % 4 == 0))
    assert ring.since(0)[0].time_s == 88
    assert ring.since(95)[0].time_s == 92
