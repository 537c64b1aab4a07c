"""Keep secrets out of whatever is stored, shown, logged or told to a model."""

import re
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar

from pydantic_core import to_json

from nbgate.journal.column_types import encodable
from nbgate.masking import inert_secrets
from nbgate.masking.secrets import SecretFinder
from nbgate.masking.spans import MASK, Span, replaced, secret_mask
from nbgate.masking.stream import MaskedStream
from nbgate.masking.walk import map_text
from nbgate.policy import Policy
from nbgate.policy.secrets import Secret

MIN_SECRET = 6
"""A shorter value would match all over ordinary text, and be given away by doing so."""

_MIN_KEY = 12
_LONG_TEXT = 2**16
_MAX_REMEMBERED = 8
_URL_PASSWORD = re.compile(r"://[^/:@]*:([^@]+)@")
_RARE_ESCAPE = re.compile(rb"\\[bfrtu]")
T = TypeVar("T")
_store_secrets: set[str] = set()


def hide_store_secrets(secrets: Iterable[str]) -> None:
    """Mask these in every `Scrubber`, since a tool may read the settings that hold them."""
    _store_secrets.update(secrets)


class Scrubber:
    """Masks secrets.

    A value that policy names becomes `${NAME}`. One from a hidden file, or with a well-known
    shape, becomes `[secret#NAME]`.
    """

    def __init__(
        self, secrets: Mapping[str, str], read_hidden: Callable[[], tuple[Secret, ...]] = tuple
    ) -> None:
        """`read_hidden` gives the secrets that hidden files hold at that moment."""
        self._named: dict[str, str] = dict.fromkeys(_store_secrets, "${NBGATE_STORE}")
        self._read_hidden = read_hidden
        self._hidden = self._last_read = read_hidden()
        self._lock = threading.Lock()
        self._assignments: tuple[tuple[str, str], ...] = ()
        self.add(secrets)

    def refresh(self) -> None:
        """Also mask the secrets that have been saved in hidden files since. None is forgotten."""
        if (now := self._read_hidden()) != self._last_read:
            with self._lock:
                self._hidden, self._last_read = tuple(dict.fromkeys((*self._hidden, *now))), now
            self.add({})

    def add(self, secrets: Mapping[str, str]) -> None:
        with self._lock:  # The proxy's threads add secrets while the call's own refreshes.
            for name, value in secrets.items():
                for secret in (value, *_URL_PASSWORD.findall(value)):
                    if len(secret) >= MIN_SECRET:
                        self._named[secret] = f"${{{name}}}"
            self._finder = _finder(tuple(self._named.items()), self._hidden)
        self._long_texts: dict[str, str] = {}
        """A call's arguments are scrubbed at each step, and can have megabytes."""

    def add_arguments(self, arguments: Mapping[str, object]) -> None:
        """Mask a command's secrets whole in the findings and reasons that quote it, too."""
        if found := tuple(inert_secrets.assignments(arguments)):
            self._assignments, self._long_texts = (*{*self._assignments, *found},), {}

    def plus(self, name: str, values: Iterable[str]) -> "Scrubber":
        """A copy that also hides each of `values`, unless it has a name already."""
        wider = Scrubber({}, lambda: self._hidden)
        for value in values:
            wider.add({name: value})
        wider._named |= self._named
        wider._assignments = self._assignments
        wider.add({})
        return wider

    @classmethod
    def of(cls, policy: Policy) -> "Scrubber":
        # A key that is written out can be read with its file. A short one is a word like "ollama".
        keys = {"reviewer.key": policy.reviewer.key or "", "model.key": policy.model.key or ""}
        written = {n: key for n, key in keys.items() if len(key) >= _MIN_KEY and "${" not in key}
        if (url := policy.approval.webhook) and not url.startswith("${"):
            written["approval.webhook"] = url
        # A value such as ${HOME} is part of the workspace's own path, which is in every record.
        known = f"{policy.root}/ {policy.home}/"
        secrets = {**written, **policy.secrets}
        return cls(
            {name: value for name, value in secrets.items() if value not in known},
            lambda: tuple(secret for secret in policy.hidden_secrets if secret.value not in known),
        )

    @property
    def named(self) -> Mapping[str, str]:
        """Each value that is masked as `${NAME}`, with that mask."""
        return self._named

    @property
    def values(self) -> list[str]:
        """The known values that are masked wherever they stand."""
        return [*self._named, *(secret.value for secret in self._hidden if not secret.is_weak)]

    def text(self, text: str) -> str:
        if len(text) < _LONG_TEXT:
            return _masked(text, self._find)
        if (masked := self._long_texts.get(text)) is None:
            if len(self._long_texts) >= _MAX_REMEMBERED:
                self._long_texts = {}
            masked = self._long_texts[text] = _masked(text, self._find)
        return masked

    def output(self, text: str) -> str:
        """Scrub what a tool has read or printed, in which more can safely be masked."""
        return _masked(text, self._finder.find_in_output)

    def clean(self, value: T) -> T:
        """A copy with all its text scrubbed, or the very same object if nothing changed."""
        if self._is_clean(value):
            return value
        return map_text(value, self.text, self._is_clean, self.field)

    def field(self, fields: Mapping[str, Any], key: str) -> str | None:
        """Where a field's language is known, more can safely be masked. None if `text` serves."""
        find = inert_secrets.finder_for(fields, key)
        whole = find(fields[key]) if find else []
        # In a script that the command writes, the text of its assignment may be code.
        if not (whole or (self._assignments and key in ("unified", "diff"))):
            return None
        return _masked(fields[key], lambda text: [*self._finder.find(text), *whole])

    def _find(self, text: str) -> list[Span]:
        spans = self._finder.find(text)
        for lead, value in self._assignments:
            for found in re.finditer(re.escape(lead + value), text):
                spans.append(Span(found.start() + len(lead), found.end(), secret_mask("value")))
        return spans

    def _is_clean(self, value: object) -> bool:
        """Far quicker than the walk, and it nearly always finds nothing. False if unsure."""
        if self._assignments:
            return False
        with suppress(ValueError):
            flat = to_json(value)
            is_plain = len(flat) < _LONG_TEXT and not _RARE_ESCAPE.search(flat)
            return is_plain and not self._finder.may_find(_unescaped(flat.decode()))
        return False

    def stream(self) -> MaskedStream:
        """It refreshes before each piece, since the user may save a `.env` as a program runs."""

        def current_finder() -> SecretFinder:
            self.refresh()
            return self._finder

        return MaskedStream(current_finder)

    def has_marks(self, text: str) -> bool:
        return bool(MASK.search(text)) or any(mark in text for mark in self._named.values())


def _masked(text: str, find: Callable[[str], list[Span]]) -> str:
    spans = find(text)
    # A file's name can hold bytes that are not Unicode, and JSON cannot.
    return encodable(replaced(text, spans) if spans else text)


@lru_cache(maxsize=64)
def _finder(named: tuple[tuple[str, str], ...], hidden: tuple[Secret, ...]) -> SecretFinder:
    masks = {each.value: secret_mask(each.name) for each in hidden if not each.is_weak}
    weak = {each.value: secret_mask(each.name) for each in hidden if each.is_weak}
    return SecretFinder(masks | dict(named), weak)


def _unescaped(json: str) -> str:
    """The strings of a JSON text as they are, each on lines of its own."""
    if "\\" not in json:
        return json.replace('"', "\n")
    parts = (part.replace('\\"', "\0").replace('"', "\n") for part in json.split("\\\\"))
    plain = (part.replace("\0", '"').replace("\\n", "\n") for part in parts)
    return "\\".join(plain)
