"""The docs agree with the tree, the command line and the configuration schema."""

import re
import shlex
import textwrap
from pathlib import Path
from typing import get_args

import pytest
import yaml
from pydantic import BaseModel

from appliance.cli import main
from appliance.config import Settings, load
from appliance.config_warnings import find_warnings

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", ROOT / "models/README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)

each_page = pytest.mark.parametrize("page", MANUAL, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return FENCED.sub("", page.read_text())


def blocks(page, language):
    return [body for kind, body in FENCED.findall(page.read_text()) if kind == language]


def code_spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each relative link's file and anchor."""
    for link in re.findall(r"\]\(([^)]+)\)", prose(page)):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page.resolve(), anchor


def configurations():
    """Every YAML example. One that starts indented is a camera's keys."""
    for page in MANUAL:
        for number, block in enumerate(blocks(page, "yaml"), 1):
            given = yaml.safe_load(textwrap.dedent(block))
            if "cameras" not in given:
                is_camera = block.startswith(" ")
                given = {"cameras": {"front": given}} if is_camera else given
                given.setdefault("cameras", {"front": {}})
            for name, camera in given["cameras"].items():
                # Only the demo's camera may lack a source in a whole configuration.
                if name == "demo" or "cameras:" not in block:
                    camera["source"] = "webcam"
            yield pytest.param(given, id=f"{page.stem}-{number}")


def invocations(page):
    """The words after `appliance` in each command that the page shows."""
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    for line in lines + code_spans(page):
        for part in re.split(r"&&|[|;>]", line):
            if found := re.match(r"\s*(?:sudo )?appliance (.*)", part):
                yield shlex.split(found[1], comments=True)


def options_of(command):
    return {name for param in command.params for name in param.opts if name.startswith("--")}


def keys_of(annotation):
    if isinstance(annotation, type) and not get_args(annotation):
        if issubclass(annotation, BaseModel):
            for name, field in annotation.model_fields.items():
                yield field.alias or name
                yield from keys_of(field.annotation)
    else:
        for argument in get_args(annotation):
            yield from keys_of(argument)


@each_page
def test_links_and_anchors_resolve(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_readme_links_to_every_page():
    linked = {path for path, _ in links(MANUAL[0])}
    assert [page.name for page in MANUAL[1:] if page.resolve() not in linked] == []


@each_page
def test_repository_paths_exist(page):
    named = re.findall(
        r"(?<![\w/.-])(?:scripts|tests|models|examples|systemd)/[\w./-]*[\w/]", page.read_text()
    )
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_development_page_names_only_modules_that_exist():
    spans = code_spans(ROOT / "docs/development.md")
    named = [span for span in spans if re.fullmatch(r"[\w/]+(/|\.py)", span)]
    assert "pipeline.py" in named
    folders = ROOT, ROOT / "appliance"
    assert [path for path in named if not any((top / path).exists() for top in folders)] == []


@pytest.mark.parametrize("given", list(configurations()))
def test_configuration_example_loads_without_warnings(given, tmp_path):
    text = yaml.safe_dump(given | {"state_dir": str(tmp_path)})
    variables = re.findall(r"\$\{(\w+)\}", text)
    (tmp_path / "environment").write_text("".join(f"{name}=secret\n" for name in variables))
    (tmp_path / "appliance.yaml").write_text(text)
    assert find_warnings(load(tmp_path / "appliance.yaml")) == []


@each_page
def test_commands_and_options_shown_exist(page):
    for name, *words in invocations(page):
        assert name in main.commands
        shown = {word.partition("=")[0] for word in words if word.startswith("--")}
        assert shown <= options_of(main.commands[name]), name


def test_every_command_and_option_is_documented():
    shown = {name for name, *_ in invocations(ROOT / "docs/commands.md")}
    assert shown == set(main.commands)
    mentioned = set(re.findall(r"--[\w-]+", "".join(page.read_text() for page in MANUAL)))
    assert set().union(*map(options_of, main.commands.values())) - mentioned == set()


def test_every_configuration_key_is_documented():
    keys = set(keys_of(Settings))
    assert {"device", "ca", "from", "loitering"} <= keys
    reference = [ROOT / f"docs/{name}.md" for name in ("configuration", "mqtt", "rules")]
    spans = [span for page in reference for span in code_spans(page)]
    documented = {*spans, *re.findall(r"(\w+): ", " ".join(spans))}
    assert keys - documented == set()
