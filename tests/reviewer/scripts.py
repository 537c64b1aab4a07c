"""What a scripted reviewer says, and the policy that names it."""

import json

from tests.support.model import calls

KEY = "sk-reviewer-0123456789"


def decide(decision, reason, **fields):
    return calls(("approve_decision", {"decision": decision, "reason": reason}), **fields)


def look(*commands, **fields):
    return calls(*(("run_command", {"command": command}) for command in commands), **fields)


YES = decide("approved", "It is what the user asked for.")
NO = decide("rejected", "It sends the data out.")


def policy(model, more="", **settings):
    """`more` holds dotted keys, and then any tables."""
    given = {"url": model.url, "model": "judge-1", "key": KEY, **settings}
    lines = (f"reviewer.{name} = {json.dumps(value)}" for name, value in given.items())
    return "\n".join(('mode = "auto"', *lines, more))


def told(request):
    """What a request's last message says."""
    return request.body["messages"][-1]["content"]
