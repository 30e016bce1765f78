"""Logging: to stderr and LOG_FILE, never stdout, and always sanitized."""

import logging
import os

from cic.config import Configuration, variable
from cic.contract.errors import Failure
from cic.secrets.redact import sanitize


class _Sanitizing(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return sanitize(super().format(record), 20_000)


def start_logging(configuration: Configuration) -> None:
    settings = configuration.settings
    handlers: list[logging.Handler] = [logging.StreamHandler()]
    if settings.log_file:
        try:
            settings.log_file.parent.mkdir(parents=True, exist_ok=True)
            os.close(os.open(settings.log_file, os.O_CREAT | os.O_WRONLY, 0o600))
            handlers.append(logging.FileHandler(settings.log_file, encoding="utf-8"))
        except OSError as error:
            name = variable("log_file")
            message = f"{name} cannot be written: {error.strerror}."
            configuration.problem = Failure("invalid_config", message, field=name)
    for handler in handlers:
        handler.setFormatter(_Sanitizing("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    # Libraries stay at WARNING: below it they log whole requests.
    logging.basicConfig(handlers=handlers, level=logging.WARNING, force=True)
    log = logging.getLogger("cic")
    log.setLevel(settings.log_level)
    for warning in configuration.warnings:
        log.warning("%s", warning)
