"""`jupyter nbgate team`: the operator's commands. They start no gate and read no policy."""

from argparse import Namespace
from json import dumps

from nbgate.client.reports import TableReport
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.text import reveal
from nbgate.gate.settings import read_settings
from nbgate.journal.backend import Missing, Unusable
from nbgate.journal.url import backend_for


def run(options: Namespace) -> None:
    settings = read_settings()
    backend = backend_for(settings.url, settings.folder)
    if isinstance(backend, Missing):
        raise backend.failure(Unusable(backend.why))
    if backend.file is not None:
        message = "A team needs PostgreSQL. Put the URL of the database's owner in NBGATE_STORE."
        raise GateError(ErrorCode.STORE_UNAVAILABLE, message)

    from nbgate.journal.postgres.server import PostgresBackend
    from nbgate.journal.postgres.team import Team

    assert isinstance(backend, PostgresBackend)
    team = Team(backend)
    match options.command:
        case "team_add":
            print(team.add(options.name, auditor=options.auditor, new_password=options.renew))
        case "team_remove":
            team.remove(options.name)
            print(f"{reveal(options.name)} is shut out. Auditors can still read their history.")
        case "team_migrate":
            team.migrate()
            print(f"The store {backend.name} is up to date.")
        case "team_list" if options.json:
            print(dumps([member._asdict() for member in team.seats()], indent=2))
        case "team_list":
            rows = [(member.name, member.standing, member.role) for member in team.seats()]
            print(TableReport("" if rows else "No users yet.", ("name", "is", "role"), rows).text())
