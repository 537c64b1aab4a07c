"""Overrule the reviewer from the inbox."""

from nbgate.core.call import Route, new_id
from nbgate.core.protocol import Invoke
from nbgate.server.base import route
from nbgate.server.history import PastCallHandlerBase


class OverruleHandler(PastCallHandlerBase):
    """Overrules the reviewer's rejection of a call."""

    @route("execute")
    async def post(self, call_id: str) -> None:
        """Resubmit the call if needed, without waiting. The page applies any kept changes."""
        (record, caller), by = await self.past_call(call_id), f"inbox:{self.user}"
        done = await self.host.run(lambda: self.gate.admin.overrule(record, caller, by))
        if done.then == "repeat":
            call = done.model_dump(include={"tool", "arguments", "agent"})
            self.gate.submit(Invoke(caller=caller, route=Route.HTTP, run_id=new_id(), **call))
        await self.reply({"then": done.then, "waiting": done.waiting()})
