"""Post to a chat webhook when a call waits and no card is in front of anyone."""

import logging
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC

from nbgate.core.call import Route
from nbgate.core.check import Check, Health
from nbgate.core.confirmation import Confirmation
from nbgate.core.errors import GateError
from nbgate.gate.approval.inbox_urls import InboxUrls
from nbgate.journal.confirmations import ConfirmationStore
from nbgate.policy import Policy
from nbgate.policy.language.settings import ApprovalSettings
from nbgate.policy.language.variables import expand

GATHER_SECONDS = 0.5
"""Calls that begin to wait this close together, as those of a batch do, share a message."""
RETRY_SECONDS = (2, 10, 60)

_UNWATCHED = (Route.NOBODY, Route.HTTP, Route.MCP)
_NO_ADDRESS = "no server's address is known. Set `server_url` under `[approval]`"


class Webhook:
    """Batches and sends the messages on background threads, with retries."""

    def __init__(self, store: ConfirmationStore, inboxes: InboxUrls, log: logging.Logger) -> None:
        self._store, self._inboxes, self._log = store, inboxes, log
        self._lock = threading.Lock()
        self._gathering: dict[ApprovalSettings, list[Confirmation]] = {}
        self._failure = ""

    def announce(self, confirmation: Confirmation, settings: ApprovalSettings) -> None:
        if settings.webhook is None or confirmation.route not in _UNWATCHED:
            return
        with self._lock:
            is_first = settings not in self._gathering
            self._gathering.setdefault(settings, []).append(confirmation)
        if is_first:
            name = "nbgate-webhook"
            threading.Thread(target=self._work, args=(settings,), name=name, daemon=True).start()

    def checks(self, policy: Policy) -> Iterator[Check]:
        """The webhook's rows for `doctor`. Sends nothing."""
        if policy.approval.webhook is None:
            return
        from nbgate.gate.approval import webhook_delivery

        try:
            webhook_delivery.request(expand(policy.approval.webhook), "")
            server = self._server(policy.approval)
        except (GateError, webhook_delivery.Undelivered) as error:
            yield Check(name="webhook", health=Health.FAILED, detail=f"Nothing is sent: {error}.")
            return
        if self._failure:
            health, detail = Health.WARNING, f"The last message was lost: {self._failure}."
        elif server is None:
            health, detail = Health.WARNING, f"Its messages have no link, since {_NO_ADDRESS}."
        else:
            health, detail = Health.OK, f"its messages link to {server}nbgate/"
        yield Check(name="webhook", health=health, detail=detail)

    def _work(self, settings: ApprovalSettings) -> None:
        from nbgate.gate.approval import webhook_delivery

        time.sleep(GATHER_SECONDS)
        with self._lock:
            waiting = self._gathering.pop(settings)
        for pause in (*RETRY_SECONDS, None):
            if not (waiting := [one for one in waiting if self._still_waits(one)]):
                return
            try:
                webhook_delivery.post(
                    expand(settings.webhook or ""), message(waiting, self._link(settings))
                )
            except (GateError, webhook_delivery.Undelivered) as error:
                self._failure = str(error)
                self._log.warning("The webhook was not told of a waiting call: %s.", error)
                if pause is None or not (
                    isinstance(error, webhook_delivery.Undelivered) and error.is_transient
                ):
                    return
                time.sleep(pause)
            else:
                self._failure = ""
                return

    def _still_waits(self, confirmation: Confirmation) -> bool:
        with suppress(GateError):
            return self._store.is_open(confirmation.confirmation_id)
        return True

    def _link(self, settings: ApprovalSettings) -> str | None:
        """A message without a link is better than none."""
        with suppress(GateError):
            return self._server(settings)
        return None

    def _server(self, settings: ApprovalSettings) -> str | None:
        url = expand(settings.server_url or "") or self._inboxes.server_url()
        # Jupyter prints its address with the token, and people paste that.
        return url and re.sub(r"(?<=://)[^/]*@|[?#].*", "", url.strip()).rstrip("/") + "/"


def message(waiting: Sequence[Confirmation], server: str | None) -> str:
    """The message's text.

    It goes to a third party, so has no argument, summary, path or run name.
    """
    first, *others = waiting
    due = min(one.expires_at for one in waiting).astimezone(UTC).strftime("%Y-%m-%d %H:%M UTC")
    risk = max(one.risk_level for one in waiting)
    if others:
        what, page, name = f"{len(waiting)} calls (risk up to {risk}) wait", "", ""
    else:
        tool = re.sub(r"[^\w.-]", "?", first.tool, flags=re.ASCII)
        what = f"A call of `{tool}` (risk {risk}) waits"
        page, name = f"confirmations/{first.confirmation_id}", f" {first.confirmation_id}"
    lines = [
        f"nbgate: {what} for an answer until {due}.",
        server and f"{server}nbgate/{page}",
        f"In a terminal: `jupyter nbgate pending{name}`",
    ]
    return "\n".join(filter(None, lines))
