"""The models that codex knows of."""

import contextlib
from collections.abc import Mapping

import orjson

from cic.base.files import read_or_empty
from cic.codex.build import query
from cic.codex.environment import codex_home
from cic.contract.results import ModelInfo, Models
from cic.secrets.redact import sanitize


def cached_models() -> Models | None:
    return _catalogue(read_or_empty(codex_home() / "models_cache.json"), is_cache=True)


async def bundled_models(program: str, env: Mapping[str, str]) -> Models:
    done = await query(program, "debug", "models", "--bundled", env=env)
    absent = Models(source="none", unavailable_reason="This codex lists no models.")
    return _catalogue(done.stdout, is_cache=False) or absent


def _catalogue(document: bytes, *, is_cache: bool) -> Models | None:
    with contextlib.suppress(ValueError, TypeError, KeyError, AttributeError):
        parsed = orjson.loads(document)
        models = [
            ModelInfo(
                slug=sanitize(model["slug"], 200),
                display_name=sanitize(model.get("display_name") or "", 200) or None,
                reasoning_efforts=[
                    sanitize(level["effort"], 50)
                    for level in model.get("supported_reasoning_levels", ())
                ],
            )
            for model in parsed["models"]
            if model.get("visibility", "list") == "list"
        ]
        if models:
            return Models(
                source="cache" if is_cache else "static",
                models=models,
                fetched_at=parsed.get("fetched_at"),
                cache_client_version=parsed.get("client_version"),
            )
    return None
