from hypothesis import given, seed
from hypothesis import strategies as st

from appliance.token_bucket import TokenBucket


@seed(1)
@given(st.integers(0, 60), st.lists(st.tuples(st.integers(0, 90), st.integers(0, 90))))
def test_every_token_is_taken_kept_or_overflows(capacity, steps):
    bucket, gone = TokenBucket(capacity), 0
    for added, asked in steps:
        gone += bucket.add(added)
        gone += asked * bucket.try_take(asked)
        assert 0 <= bucket.tokens <= capacity
    assert gone + bucket.tokens == sum(added for added, _ in steps)


def test_reserve_is_not_taken():
    bucket = TokenBucket(10, 10)
    assert not bucket.try_take(6, reserve=5)
    assert bucket.try_take(5, reserve=5)
    assert bucket.tokens == 5


def test_debt_is_repaid_before_more_is_taken():
    bucket = TokenBucket(10)
    bucket.take(3)
    assert bucket.add(3) == 0
    assert not bucket.try_take(1)
