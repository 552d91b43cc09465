"""The manual's specs compile, its examples run, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import click
import pytest

import decisionlang as dl
from decisionlang.cli.commands import cli
from decisionlang.cli.main import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = {name: cli.get_command(None, name) for name in cli.list_commands(None)}


def read(page):
    return (ROOT / page).read_text("utf-8")


def blocks(page, languages="dec|python|sh|console"):
    """A block marked `py` is another library's code, which is not installed for the tests."""
    return re.findall(rf"(?ms)^```({languages})\n(.*?)^```", read(page))


def command_lines(text):
    found = re.findall(r"(?m)^(?: *|\$ )decisionlang ([a-z-]+(?: .*)?)$", text)
    return [shlex.split(line, comments=True) for line in found]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", read(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def words(text):
    return re.findall(r"[^\W\d]{2,}", text)


@pytest.fixture
def demo_folder(folder, posterior):
    """A small stand-in for what the demo leaves."""
    posterior.save("rock-averse.nc")
    shutil.copy("rock-averse.nc", "rock-agnostic.nc")
    for player in ("rock-averse", "rock-agnostic"):
        shutil.copy("moves.csv", f"{player}.csv")
    shutil.copytree(ROOT / "specs", "specs")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", read(page))
    for path, anchor in re.findall(r'(?:\]\(|src=")(?!\w+:)([^)"#\s]*)#?([^)"\s]*)', prose):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[2:] if f"](docs/{page.name})" not in read("README.md")] == []


def test_the_readme_shows_the_starter_and_the_test_command_of_ci():
    [(_, shown)] = blocks("README.md", "dec")
    assert re.sub("#.*", "", shown).split() == re.sub("#.*", "", read("specs/starter.dec")).split()
    assert read(".ci/run").splitlines()[-1] + "\n" in read("README.md")


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_examples_run_in_order(demo_folder, page, capsys):
    """A spec that opens with its file's name is saved. The words of an output shown must be the real ones."""
    given = {"model": dl.load("specs/talk.dec"), "weights": {"slip": 0.1, "restless": 0.1, "persuasion": 0.5}}
    if page.name == "README.md":
        dl.new("doors")
    for language, text in blocks(page):
        if language == "python":
            exec(text, given)
        elif language == "dec":
            dl.compile(text)
            if name := re.match(r"# (\S+\.dec)\n", text):
                Path(name[1]).write_text(text, "utf-8")
        else:
            capsys.readouterr()
            for line in command_lines(text):
                assert main(line) == 0, line
            if language == "console":
                printed = iter(words(capsys.readouterr().out))
                assert [word for word in words(text.partition("\n")[2]) if word not in printed] == [], text


def test_every_command_line_in_the_manual_and_the_help_is_well_formed():
    """That includes those whose files are the reader's own."""
    examples = [command.epilog for command in (cli, *COMMANDS.values())]
    examples += [text for page in PAGES for _, text in blocks(page, "sh|console")]
    examples += [line for page in PAGES for line in read(page).splitlines() if line.startswith("    ")]
    for name, *arguments in command_lines("\n".join(examples)):
        if "--help" not in (name, *arguments):
            COMMANDS[name].make_context(
                name, ["SPEC", "DATA", *arguments[1:]] if arguments[:1] == ["..."] else arguments
            )


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_an_example_in_its_help_and_its_options_in_the_manual(name, capsys):
    assert main([name, "--help"]) == 0
    assert f"decisionlang {name}" in capsys.readouterr().out.partition("Example")[2]
    assert re.search(rf"\| `{name}\b", read("docs/commands.md"))
    manual = "".join(map(read, PAGES))
    options = [each for each in COMMANDS[name].params if isinstance(each, click.Option) and not each.hidden]
    assert [each.opts for each in options if not any(flag in manual for flag in each.opts)] == []
