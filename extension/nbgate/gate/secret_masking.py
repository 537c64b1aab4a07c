"""Keep the values of `${NAME}` out of whatever is stored, shown, logged or told to a model."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import BaseModel
from pydantic_core import to_json

from nbgate.journal.column_types import encodable
from nbgate.policy import Policy

MIN_SECRET = 6
"""A shorter value would match all over ordinary text, and be given away by doing so."""

_MIN_KEY = 12
_URL_PASSWORD = re.compile(r"://[^/:@]*:([^@]+)@")
T = TypeVar("T")
_store_secrets: set[str] = set()


def hide_store_secrets(secrets: Iterable[str]) -> None:
    """Mask these in every `Scrubber`, since a tool may read the settings that hold them."""
    _store_secrets.update(secrets)


class Scrubber:
    """Puts `${NAME}` in place of its value."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._marks: dict[str, str] = dict.fromkeys(_store_secrets, "${NBGATE_STORE}")
        self.add(secrets)

    def add(self, secrets: Mapping[str, str]) -> None:
        for name, value in secrets.items():
            for secret in (value, *_URL_PASSWORD.findall(value)):
                if len(secret) >= MIN_SECRET:
                    self._marks[secret] = f"${{{name}}}"
        self._secrets = sorted(self._marks, key=len, reverse=True)
        self._raw = [
            (secret.encode(errors="surrogateescape"), self._marks[secret].encode())
            for secret in self._secrets
        ]

    def plus(self, name: str, values: Iterable[str]) -> "Scrubber":
        """A copy that also hides each of `values`, unless it has a name already."""
        wider = Scrubber({})
        for value in values:
            wider.add({name: value})
        wider._marks |= self._marks
        wider.add({})
        return wider

    @classmethod
    def of(cls, policy: Policy) -> "Scrubber":
        # A key that is written out can be read with its file. A short one is a word like "ollama".
        key = policy.reviewer.key or ""
        written = {"reviewer.key": key} if len(key) >= _MIN_KEY and "${" not in key else {}
        if (url := policy.approval.webhook) and not url.startswith("${"):
            written["approval.webhook"] = url
        if not (secrets := {**written, **policy.secrets}):
            return cls({})
        # A value such as ${HOME} is part of the workspace's own path, which is in every record.
        known = f"{policy.root}/ {Path.home()}/"
        return cls({name: value for name, value in secrets.items() if value not in known})

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, self._marks[secret])
        # A file's name can hold bytes that are not Unicode, and JSON cannot.
        return encodable(text)

    def clean(self, value: T) -> T:
        """A copy with all its text scrubbed, or the very same object if nothing changed."""
        with suppress(ValueError):
            # Far quicker than the walk, and it nearly always finds nothing.
            flat = to_json(value)
            if not any(to_json(secret)[1:-1] in flat for secret in self._secrets):
                return value
        return cast(T, self._clean(value))

    def has_marks(self, text: str) -> bool:
        return any(mark in text for mark in self._marks.values())

    def split(self, data: bytes) -> tuple[bytes, bytes]:
        """Scrub part of a stream. The second half may be a secret's start, so must be held back."""
        secrets = self._raw
        for secret, mark in secrets:
            data = data.replace(secret, mark)
        cut = len(data)
        for secret, _ in secrets:
            start = max(len(data) - len(secret) + 1, 0)
            while (start := data.find(secret[:1], start, cut)) >= 0:
                if secret.startswith(data[start:]):
                    cut = start
                start += 1
        return data[:cut], data[cut:]

    def _clean(self, value: Any) -> Any:
        if isinstance(value, str) and not isinstance(value, Enum):
            text = self.text(value)
            return value if text == value else text
        if isinstance(value, BaseModel):
            update = {f: new for f, old in value if (new := self._clean(old)) is not old}
            return value.model_copy(update=update) if update else value
        if isinstance(value, dict):
            mapping = {self._clean(key): self._clean(item) for key, item in value.items()}
            return value if mapping == value else mapping
        if isinstance(value, list | tuple):
            items = type(value)(map(self._clean, value))
            return value if items == value else items
        return value
