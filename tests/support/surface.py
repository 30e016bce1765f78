"""The published surface, as the code defines it."""

from typing import get_args

from pydantic import BaseModel

from cic.contract.errors import ErrorResult
from cic.tools.table import TOOLS


def arguments(tool):
    schema = tool.request.input_schema()
    required = schema.get("required", ())
    return " ".join(f"**{name}**" if name in required else name for name in schema["properties"])


def _mentioned(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation):
        yield from _mentioned(inner)


def models():
    """Every result, and every model inside one."""
    found = [
        *dict.fromkeys(tool.result for tool in TOOLS.values()),
        ErrorResult,
    ]
    for model in found:
        for field in model.model_fields.values():
            found += [inner for inner in _mentioned(field.annotation) if inner not in found]
    return found


def fields(model):
    """A model's field names, with those of a documented base folded into its name."""
    base = next((parent for parent in model.__mro__[1:] if parent in models()), None)
    own = [
        n for n in model.model_fields if n != "ok" and n not in (base.model_fields if base else ())
    ]
    return (f"{base.__name__} + " if base else "") + ", ".join(own)
