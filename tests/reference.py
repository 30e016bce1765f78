"""Writes what is generated from the code: `python -m tests.reference`.

That is the page of result fields, the table of tools, and the fingerprint. A field's meaning is
the comment beside or above it in its model.
"""

import hashlib
import inspect
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel

from cic.contract.errors import REMEDIES, ErrorResult
from cic.contract.results import Plan, Stamped
from cic.tools.table import TOOLS

ROOT = Path(__file__).parents[1]
_FIELD = re.compile(
    r"(?m)^(?:    # (?P<above>.*)\n)?    (?P<name>\w+): .*?(?:  # (?P<beside>.*))?$"
)
_WORDS = {str: "text", int: "integer", float: "number", bool: "boolean", dict: "object"}
_AS_IN_META = "As in `meta`."
_INTRODUCTION = """# Result fields

This page is generated from the models in `cic/contract`. The [reference](reference.md#tools) says
which tool returns which result. A type that ends in `?` can be null.

Every result has `ok`, which is true if the call succeeded. That says nothing about `verify` or a
verdict. It also has [Meta](#meta)'s `fingerprint`: a run's result or an error in its `meta`, and
any other at its top level.
"""


def _is_model(kind):
    return inspect.isclass(kind) and issubclass(kind, BaseModel)


def _mentioned(annotation):
    if _is_model(annotation):
        yield annotation
    for inner in get_args(annotation):
        yield from _mentioned(inner)


def models():
    """List every result, and every model inside one."""
    found = [*dict.fromkeys(tool.result for tool in TOOLS.values()), ErrorResult]
    for model in found:
        for field in model.model_fields.values():
            found += [inner for inner in _mentioned(field.annotation) if inner not in found]
    return found


def meanings(model):
    found = {}
    for parent in reversed(model.__mro__):
        if parent.__module__.startswith("cic."):
            fields = _FIELD.finditer(inspect.getsource(parent))
            found |= {field["name"]: field["beside"] or field["above"] for field in fields}
    return found


def _type(kind):
    origin, inner = get_origin(kind), get_args(kind)
    if _is_model(kind):
        return f"[{kind.__name__}](#{kind.__name__.lower()})"
    if origin is Literal:
        return ", ".join(f"`{json.dumps(value).strip(chr(34))}`" for value in inner)
    if origin in (list, Sequence):
        return f"list of {_type(inner[0])}"
    if word := _WORDS.get(origin or kind):
        return word
    return " or ".join(_type(x) for x in inner if x is not type(None)) + "?" * (type(None) in inner)


def _names(fields):
    return ", ".join(f"`{name}`" for name in fields)


def _section(model, documented):
    """Describe a model, less the fields that the introduction or another section explains."""
    base = next((parent for parent in model.__mro__[1:] if parent in documented), None)
    said, inherited = meanings(model), meanings(base) if base else {}
    own = [
        name
        for name in model.model_fields
        if not (name == "ok" or (name == "fingerprint" and issubclass(model, Stamped)))
        and (name not in inherited or inherited[name] != said[name])
    ]
    summary = "What both dry runs return." if model is Plan else inspect.getdoc(model)
    text = f"\n## {model.__name__}\n\n{summary}"
    text += f" It has the fields of {_type(base)} too." if base else ""
    if in_meta := [name for name in own if said[name] == _AS_IN_META]:
        text += f" These are as in [Meta](#meta): {_names(in_meta)}."
    if kept := [name for name in own if model is ErrorResult and not said[name]]:
        text += f" These are as in a run's result: {_names(kept)}."
    text += "\n\n| field | type | meaning |\n|---|---|---|\n"
    for name in own:
        if name not in in_meta + kept:
            assert said[name], f"{model.__name__}.{name} needs a comment that gives its meaning"
            text += f"| `{name}` | {_type(model.model_fields[name].annotation)} | {said[name]} |\n"
    return text


def _tool_row(tool):
    schema = tool.request.input_schema()
    names = (f"**{n}**" if n in schema.get("required", ()) else n for n in schema["properties"])
    result = f"[{tool.result.__name__}](results.md#{tool.result.__name__.lower()})"
    result = "the job's result" if tool.name.endswith("_result") else result
    return f"| `{tool.name}` | {' '.join(names) or 'none'} | {result} |\n"


def _fingerprint():
    def hints(tool):
        return [tool.read_only, tool.idempotent, tool.destructive, tool.spends]

    published = [
        {name: [tool.request.input_schema(), hints(tool)] for name, tool in TOOLS.items()},
        {model.__name__: list(model.model_fields) for model in models()},
        {code: remedy[:2] for code, remedy in REMEDIES.items()},
    ]
    return hashlib.sha256(json.dumps(published, sort_keys=True).encode()).hexdigest()[:12]


def generated():
    """Give each file that has generated text, as it should be."""
    reference, common = ROOT / "docs/reference.md", ROOT / "cic/contract/common.py"
    documented = models()
    documented.insert(documented.index(TOOLS["codex_dry_run"].result), Plan)
    tools = "".join(_tool_row(tool) for tool in TOOLS.values() if not tool.background)
    sections = "".join(_section(model, documented) for model in documented)
    table = r"(?m)(?<=\| Result \|\n\|---\|---\|---\|\n)(\|.*\n)+"
    return {
        ROOT / "docs/results.md": _INTRODUCTION + sections,
        reference: re.sub(table, tools, reference.read_text()),
        common: re.sub(r'(?<=FINGERPRINT = "cic/)\w+', _fingerprint(), common.read_text()),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
