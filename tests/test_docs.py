"""The reference tables and the fingerprint agree with the code."""

import re
from pathlib import Path

from cic.cli.commands import cic as commands
from cic.config import BOUNDS, Settings
from cic.contract.errors import REMEDIES
from cic.tools.table import TOOLS
from tests.reference import generated

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def rows(page, *headers):
    """{name in the first cell: other cells} over the tables whose first header is one of these."""
    found = {}
    for table in re.findall(r"(?m)(?:^\|.*\n)+", (ROOT / "docs" / page).read_text()):
        head, _, *body = ([c.strip() for c in row.split("|")[1:-1]] for row in table.splitlines())
        if head[0] in headers:
            found |= {name: rest for first, *rest in body for name in re.findall("`(.*?)`", first)}
    return found


def test_generated_text_is_up_to_date():
    for path, text in generated().items():
        assert path.read_text() == text, "Run `python -m tests.reference`."


def test_every_argument_is_explained():
    explained = rows("reference.md", "Argument").keys()

    assert explained == {name for tool in TOOLS.values() for name in tool.request.model_fields}


def test_error_codes_are_documented_raised_and_declared():
    documented = {
        code: (header != "Code", cells[0])
        for header in ("Temporary code", "Code")
        for code, cells in rows("reference.md", header).items()
    }
    tables = ("errors.py", "table.py")
    source = "".join(p.read_text() for p in ROOT.glob("cic/**/*.py") if p.name not in tables)
    declared = {code for tool in TOOLS.values() for code in tool.error_codes}

    assert documented == {code: (one.temporary, one.next_step) for code, one in REMEDIES.items()}
    assert {code for code in REMEDIES if f'"{code}"' not in source} <= {"invalid_commit"}
    assert declared == set(REMEDIES)


def test_settings():
    def default(name, field):
        value = "off" if field.default is False else field.default
        bounds = " ({}..{})".format(*BOUNDS[name]) if name in BOUNDS else ""
        return f"{value}{bounds}" if isinstance(value, str | int) else ""

    documented = {name: cells[0] for name, cells in rows("configuration.md", "Setting").items()}

    assert documented == {n.upper(): default(n, f) for n, f in Settings.model_fields.items()}


def test_the_manual_shows_every_command_and_no_other():
    text = "".join(page.read_text() for page in PAGES if page.name != "CHANGELOG.md")
    blocks = re.sub("#.*", "", "".join(re.findall(r"(?ms)^```sh\n.*?^```", text)))
    shown = re.findall(r"`cic ([a-z]+)", text) + re.findall(r"\bcic ([a-z]+)", blocks)

    assert set(shown) == commands.commands.keys()


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (path or page.name)
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], (
                    anchor
                )
