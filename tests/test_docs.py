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
    """{first cell: other cells} over every table whose first column has one of these headers."""
    found = {}
    for table in re.findall(r"(?m)(?:^\|.*\n)+", (ROOT / "docs" / page).read_text()):
        head, _, *body = ([c.strip() for c in row.split("|")[1:-1]] for row in table.splitlines())
        if head[0] in headers:
            found |= {cells[0].replace("`", ""): cells[1:] for cells in body}
    return found


def test_generated_text_is_up_to_date():
    for path, text in generated().items():
        assert path.read_text() == text, "Run `python -m tests.reference`."


def test_every_argument_is_explained():
    explained = {name for names in rows("reference.md", "argument") for name in names.split(", ")}

    assert explained == {name for tool in TOOLS.values() for name in tool.request.model_fields}


def test_error_codes_are_documented_raised_and_declared():
    documented = {code: cells[:2] for code, cells in rows("reference.md", "code").items()}
    tables = ("errors.py", "table.py")
    source = "".join(p.read_text() for p in ROOT.glob("cic/**/*.py") if p.name not in tables)
    declared = {code for tool in TOOLS.values() for code in tool.error_codes}

    assert documented == {
        c: ["yes" if r.temporary else "no", r.next_step] for c, r in REMEDIES.items()
    }
    assert {code for code in REMEDIES if f'"{code}"' not in source} <= {"invalid_commit"}
    assert declared == set(REMEDIES)


def test_settings():
    def default(field):
        value = "off" if field.default is False else field.default
        return str(value) if isinstance(value, str | int) else ""

    expected = {
        name.upper(): [default(field), "..".join(map(str, BOUNDS.get(name, ())))]
        for name, field in Settings.model_fields.items()
    }

    assert {
        name: cells[:2] for name, cells in rows("configuration.md", "setting").items()
    } == expected


def test_commands():
    assert rows("reference.md", "command").keys() == {f"cic {name}" for name in commands.commands}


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
