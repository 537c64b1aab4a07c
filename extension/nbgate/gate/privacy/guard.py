"""Stand between one call's result and those who get it, if its policy names private data."""

from collections.abc import Callable

from nbgate.changes.reads.recorder import ReadRecorder
from nbgate.core.cancellation import Cancellation
from nbgate.core.result import Result
from nbgate.gate.privacy.call_exposure import CallExposure
from nbgate.gate.privacy.call_privacy import CallPrivacy
from nbgate.gate.privacy.private_data import PrivateDataCache
from nbgate.gate.privacy.results import withheld
from nbgate.journal.file_history import ComputedColumn
from nbgate.tools.base import PlanContext


class PrivacyGuard:
    """Owns a call's `CallPrivacy`. Where policy has no `[[private]]` table, it does nothing."""

    def __init__(
        self,
        cache: PrivateDataCache,
        reads: Callable[[], ReadRecorder],
        log_exception: Callable[[str], None],
    ) -> None:
        self._cache, self._reads, self._log_exception = cache, reads, log_exception
        self.privacy: CallPrivacy | None = None
        self.own_text = ""
        """The result's text with its private values, for the user's own cell."""

    def use(self, context: PlanContext, until: Cancellation) -> None:
        """Keep the private data that the context's policy names out of the call's result."""
        if self.privacy is not None:
            self.privacy.exposure.context = context
        elif context.policy.private:
            data = self._cache.of(context.policy)
            self.privacy = CallPrivacy(data, CallExposure(data, context, self._reads, until))

    def before_effects(self) -> None:
        """Wait until the private values are known, since the call may change their files."""
        if self.privacy is not None:
            self.privacy.exposure.wait()

    def computed_columns(self) -> tuple[ComputedColumn, ...]:
        """Those that the call's files may have, for the journal."""
        columns = self.privacy.exposure.computed_columns() if self.privacy else {}
        return tuple(ComputedColumn(name, f.kind, f.column) for name, f in columns.items())

    def masked_results(self, result: Result) -> tuple[Result, Result]:
        """The result for the caller, and that for the journal."""
        if self.privacy is None:
            return result, result
        try:
            result_filter = self.privacy.filter_for(result)
            masked = result_filter.for_model(result) if result_filter else result
            self.own_text = result.text if masked.text != result.text else ""
            return masked, result_filter.for_journal(masked) if result_filter else masked
        except Exception:
            self._log_exception("The result could not be masked")
            return (bare := withheld(result)), bare
