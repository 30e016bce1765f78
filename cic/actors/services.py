"""The settings, store and mailboxes that actors and front ends share."""

from dataclasses import dataclass, field
from functools import partial

from cic.actors.mailbox import Mailbox
from cic.config import Settings
from cic.scratch.pool import Pool
from cic.store.store import Store


@dataclass(frozen=True)
class Services:
    settings: Settings
    store: Store
    status: Mailbox = field(default_factory=partial(Mailbox, "StatusActor"))
    rate_limit: Mailbox = field(default_factory=partial(Mailbox, "RateLimitActor"))
    worktrees: Mailbox = field(default_factory=partial(Mailbox, "WorktreeActor"))
    jobs: Mailbox = field(default_factory=partial(Mailbox, "DispatchActor"))

    @property
    def pool(self) -> Pool:
        return Pool(self.store.trees)
