"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import decisionlang as dl
from decisionlang.cli.commands import cli
from decisionlang.cli.main import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def demo_folder(folder, posterior):
    """A small stand-in for what the demo leaves, both here and in `boomtown-demo`."""
    for player in ("rock-averse", "rock-agnostic"):
        shutil.copy("moves.csv", f"{player}.csv")
        posterior.save(f"{player}.nc")
    shutil.copytree(folder, "boomtown-demo", ignore=shutil.ignore_patterns("boomtown-demo"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"](docs/{page.name})" not in readme] == []


def test_the_readme_shows_the_bundled_spec_and_the_test_command_of_ci():
    assert blocks("README.md", "dec") == [(ROOT / "specs/boomtown.dec").read_text("utf-8")]
    last_step = (ROOT / ".ci/run").read_text("utf-8").splitlines()[-1]
    assert any(block.strip().endswith(last_step) for block in blocks("README.md", "sh"))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run(demo_folder, page):
    """A page that loads no model of its own speaks of `talk.dec`."""
    shutil.copytree(ROOT / "specs", "specs")
    given = {"model": dl.load("specs/talk.dec"), "weights": {"slip": 0.1, "restless": 0.1, "persuasion": 0.5}}
    exec("\n".join(blocks(page, "python")), given)


def test_command_examples_run(demo_folder):
    for line in "".join(blocks("docs/commands.md", "sh")).splitlines():
        assert main(shlex.split(line)[1:]) == 0, line


def test_every_command_is_in_the_manual():
    manual = (ROOT / "docs/commands.md").read_text("utf-8")
    assert [name for name in cli.list_commands(None) if f"| `{name} " not in manual] == []
