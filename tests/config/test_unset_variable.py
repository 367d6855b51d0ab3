import pytest

from appliance.config.loader import ConfigError, load


@pytest.mark.parametrize(
    "text",
    [
        "cameras: {a: {source: 'rtsp://cam/1', username: me, password: '${UNSET_SECRET}'}}",
        "cameras: {a: {source: webcam}}\nweb: {password: '${UNSET_SECRET}'}",
    ],
)
def test_an_unset_variable_is_the_only_fault_named(text, tmp_path):
    (path := tmp_path / "appliance.yaml").write_text(text)
    with pytest.raises(ConfigError) as refusal:
        load(path)
    (line,) = str(refusal.value).splitlines()
    assert "the environment has no UNSET_SECRET" in line
