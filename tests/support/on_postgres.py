"""Put each site in a team's store: `scripts/test -p tests.support.on_postgres tests/gate`."""

from itertools import count

import pytest

from tests.support.site import Site


@pytest.fixture(scope="session", autouse=True)
def _on_postgres(cluster):
    team, numbers, make = cluster.new_team(), count(), Site.__init__

    def seated(site, folder):
        make(site, folder)
        site.variables["NBGATE_STORE"] = team.add(f"user{next(numbers)}")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Site, "__init__", seated)
        yield
