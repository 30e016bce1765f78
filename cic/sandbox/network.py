"""Decides which sockets and hosts commands get. On Linux, each has a network of its own."""

from dataclasses import dataclass
from typing import Any

from cic.codex.setup import Setup
from cic.sandbox import reach as platform

_LOOPBACK = {"localhost", "127.0.0.1", "::1"}


@dataclass(frozen=True)
class Network:
    # Set where commands can open no socket at all.
    why_off: str | None
    hosts: tuple[str, ...] = ()
    has_loopback: bool = False
    has_unix_sockets: bool = False
    # Hosts that the user's Codex config allows. Its table is merged in, so each is denied by name.
    denied_hosts: tuple[str, ...] = ()

    @property
    def proxy(self) -> dict[str, Any] | None:
        if self.why_off:
            return None
        return {
            "allow_local_binding": self.has_loopback,
            "dangerously_allow_all_unix_sockets": self.has_unix_sockets,
            "dangerously_allow_non_loopback_proxy": False,
            "allow_upstream_proxy": bool(self.hosts),
            "enable_socks5": False,
            "domains": dict.fromkeys(self.denied_hosts, "deny")
            | dict.fromkeys(self.hosts, "allow"),
        }

    def describe(self) -> str:
        if self.why_off:
            return self.why_off
        unix = "and unix sockets" if self.has_unix_sockets else "but no unix sockets"
        if platform.HAS_ALLOW_LIST:
            return f"each command has a loopback of its own, {unix}"
        return "the host's own loopback" if self.has_loopback else "only to ALLOW_HOSTS"


def plan_network(setup: Setup, hosts: tuple[str, ...], *, has_unix_sockets: bool) -> Network:
    if setup.why_no_sockets:
        return Network(setup.why_no_sockets)
    if not (platform.HAS_ALLOW_LIST or hosts):
        return Network("macOS has no private loopback, so a command could reach your own services")
    has_loopback = platform.HAS_ALLOW_LIST or not _LOOPBACK.isdisjoint(hosts)
    return Network(None, hosts, has_loopback, has_unix_sockets, tuple(setup.proxy_hosts))
