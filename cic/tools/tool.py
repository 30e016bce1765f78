"""A row of the tool table."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from cic.contract import requests, results
from cic.contract.budget import Envelope
from cic.tools.call import Call

_ANY = ("invalid_arguments", "invalid_config", "unexpanded_env_placeholder", "internal_error")


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    request: type[requests.Request]
    result: type[results.Success]
    handler: Callable[[Call, Any], Awaitable[results.Success | Envelope]]
    errors: tuple[str, ...] = ()
    read_only: bool = True
    idempotent: bool = True
    destructive: bool = False
    spends: bool = False
    background: bool = False

    @property
    def error_codes(self) -> list[str]:
        return [*dict.fromkeys((*_ANY, *self.errors))]

    @property
    def uses_roots(self) -> bool:
        return issubclass(self.request, requests.InWorkspace)
