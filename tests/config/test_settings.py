import pytest

from appliance.config import load
from appliance.errors import ConfigError
from tests.support.certificates import Authority


def mqtt(folder, text):
    path = folder / "a.yaml"
    path.write_text(f"mqtt: {text}\ncameras: {{front: {{source: webcam}}}}")
    return load(path).mqtt


@pytest.mark.parametrize(
    ("text", "port"),
    [("{}", 1883), ("{tls: true}", 8883), ("{tls: off}", 1883), ("{tls: yes, port: 443}", 443)],
)
def test_port_follows_tls_unless_given(tmp_path, text, port):
    assert mqtt(tmp_path, text).port == port


@pytest.mark.parametrize("saved", [b"p@#: 1", b"p@#: 1\n", b"\xef\xbb\xbfp@#: 1\r\n\r\n"])
def test_password_file_is_read_as_people_save_it(tmp_path, saved):
    (tmp_path / "secret").write_bytes(saved)
    assert mqtt(tmp_path, "{username: me, password_file: secret}").read_password() == b"p@#: 1"


def test_password_comes_from_a_systemd_credential(tmp_path, monkeypatch):
    (tmp_path / "mqtt-password").write_text("0123\n")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    assert mqtt(tmp_path, "{username: me}").read_password() == b"0123"


def test_password_stays_text_and_is_never_shown(tmp_path):
    settings = mqtt(tmp_path, "{username: me, password: 0123}")
    assert settings.read_password() == b"0123"
    assert "0123" not in repr(settings)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("{password: hunter2}", "username"),
        ("{username: a, password: hunter2, password_file: a.yaml}", "not both"),
        ("{username: a, password_file: a.yaml}", "on one line"),
        ("{host: 'mqtt://me:hunter2@broker'}", "host name or address alone"),
        ("{host: 'broker:1883'}", "host name or address alone"),
        ("{prefix: a/+}", "cannot hold"),
        ("{tls: {ca: a.yaml}}", "as a CA"),
        ("{tls: {key: a.yaml}}", "needs its"),
        ("{prot: 1}", 'did you mean "port"'),
    ],
)
def test_fault_is_named_without_the_password(tmp_path, text, advice):
    with pytest.raises(ConfigError, match=advice) as raised:
        mqtt(tmp_path, text)
    assert "hunter2" not in str(raised.value)


def test_key_of_another_certificate_is_refused(tmp_path):
    authority = Authority(tmp_path / "ca")
    (cert, _), (_, key) = authority.issue("one"), authority.issue("two")
    with pytest.raises(ConfigError, match="key must be its own"):
        mqtt(tmp_path, f"{{tls: {{cert: {cert}, key: {key}}}}}")


def test_addresses_and_prefixes_are_tidied(tmp_path):
    settings = mqtt(tmp_path, "{host: '[fe80::1%eth0]', prefix: home/cams/}")
    assert (settings.host, settings.prefix) == ("fe80::1%eth0", "home/cams")
