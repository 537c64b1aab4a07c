"""The reports and administrative actions that the server and the command line can ask for."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from nbgate.core.call import Caller
from nbgate.core.check import Check
from nbgate.core.lineage import FileLineage
from nbgate.core.protocol import AboutRun, Explain, ExportRun
from nbgate.core.record import Explanation, Record, ToolInfo
from nbgate.core.review import Overruling
from nbgate.core.timeline import Export, Timeline
from nbgate.gate.admin import doctor, explain, reviewer_eval
from nbgate.gate.admin.answered_examples import past_answers
from nbgate.gate.admin.call_details import CallDetails, call_details
from nbgate.gate.admin.call_listing import Listing, listing
from nbgate.gate.admin.call_outcome import OutcomeReport, call_outcome
from nbgate.gate.admin.changed_rows import ChangedRows
from nbgate.gate.admin.explain import Rejudged
from nbgate.gate.admin.export import export
from nbgate.gate.admin.governance import GovernanceService
from nbgate.gate.admin.lineage import Lineage
from nbgate.gate.admin.overrule import overrule
from nbgate.gate.admin.policy_overview import Overview, overview
from nbgate.gate.admin.timeline import timeline
from nbgate.gate.retention.pruner import prune
from nbgate.gate.retention.report import Pruned
from nbgate.gate.services import Services
from nbgate.journal.history import Page
from nbgate.policy import Policy
from nbgate.reviewer.examples import Example
from nbgate.reviewer.scoring import ExampleResult


class Admin:
    """One gate's `admin`. Each method is documented at the function that it calls."""

    def __init__(self, services: Services, governor: GovernanceService) -> None:
        self._services, self._governor = services, governor

    def tools(
        self,
        caller: Caller,
        *,
        everyones: bool = False,
        connect: bool = True,
        wanted: str | None = None,
    ) -> list[ToolInfo]:
        return explain.tools(
            self._services, caller, everyones=everyones, connect=connect, wanted=wanted
        )

    def troubles(self, caller: Caller) -> list[str]:
        return explain.troubles(self._services, caller)

    def explain(self, query: Explain) -> Explanation:
        return explain.explain(self._services, query)

    def check_policy(self, caller: Caller, file: Path | None) -> Policy:
        return explain.check_policy(self._services, caller, file)

    def simulate(self, caller: Caller, file: Path) -> Iterator[Rejudged]:
        return explain.simulate(self._services, caller, file)

    def overview(self, caller: Caller) -> Overview:
        return overview(self._services, self._governor, caller)

    def doctor(self, caller: Caller) -> list[Check]:
        return doctor.examine(self._services, caller)

    def call_details(self, key: str) -> CallDetails:
        return call_details(self._services, key)

    def call_outcome(self, name: str) -> OutcomeReport:
        return call_outcome(self._services, name)

    def listing(self, page: Page) -> Listing:
        return listing(self._services, page)

    def lineage(self, caller: Caller, path: str) -> FileLineage:
        services, policy = self._services, self._services.policy(caller)
        change_store = services.workspaces.change_store(policy)
        return Lineage(services.journal, policy, change_store).of_file(path)

    def changed_rows(self, key: str) -> ChangedRows:
        return ChangedRows(self._services, key)

    def timeline(self, query: AboutRun, *, whole: bool = False) -> Timeline:
        return timeline(self._services, query, whole=whole)

    def export(self, query: ExportRun) -> Export:
        return export(self._services, query)

    def overrule(self, record: Record, caller: Caller, by: str) -> Overruling:
        return overrule(self._services, record, caller, by)

    def past_answers(self, workspace: str) -> Iterator[Example]:
        return past_answers(self._services, workspace)

    def score_reviewer(
        self, caller: Caller, examples: Iterable[Example]
    ) -> Iterator[ExampleResult]:
        return reviewer_eval.score(self._services, caller, examples)

    def prune(self, seconds: float, *, dry_run: bool, named_runs: bool, unapplied: bool) -> Pruned:
        return prune(
            self._services, seconds, dry_run=dry_run, named_runs=named_runs, unapplied=unapplied
        )
