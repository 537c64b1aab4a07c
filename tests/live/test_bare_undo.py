"""An undo that names no call never reaches past an effect that it cannot take back."""

from tests.support.postgres import sql
from tests.support.workspace_harness import WorkspaceHarness


def test_it_stops_at_an_update_on_a_server_and_says_so(driver, cluster):
    desk, url = WorkspaceHarness(driver, "work", "overlay"), cluster.url(cluster.new_database())
    desk.configure(f'[source.shop]\nurl = "{url}"', mode="unrestricted")
    sql(url, "CREATE TABLE public.t AS SELECT 1 AS x")
    written = desk.unasked("echo 1 > a")
    update = desk.unasked("UPDATE t SET x = 2", "sql", source="shop")
    assert (update.status, desk.unasked("SELECT 1", "sql", source="shop").status) == ("ok", "ok")
    refused = desk.own("undo")
    assert (refused.error_code, desk.read("a")) == ("conflict", "1\n")
    assert f"(sql, call {update.call_id})" in refused.text
    assert f"The last call that changed files is {written.call_id}" in refused.text
    later = desk.unasked("echo 2 > b")
    assert [desk.own("undo").changes, desk.undo(written).status] == [
        [later.changes[0].model_copy(update={"kind": "deleted"})],
        "ok",
    ]
