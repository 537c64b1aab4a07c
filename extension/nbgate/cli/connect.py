"""`jupyter nbgate connect`: show the edits to an agent's settings, ask, and make them."""

import hashlib
import sys
from argparse import Namespace
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from nbgate.connect.agents import AGENTS, AgentWorkspace, personas
from nbgate.connect.plan import ConnectPlan
from nbgate.core.call import Caller
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.text import reveal
from nbgate.gate.gate import Gate


def run(gate: Gate, caller: Caller, options: Namespace, agrees: Callable[[str], bool]) -> bool:
    """Returns True if the user did not agree."""
    root, name = gate.policy(caller).root, options.agent
    title, plan = AGENTS[name].title, ConnectPlan(gate.services.workspaces.folder, root, name)
    if options.remove:
        plan.disconnect()
    else:
        _check_possible(root, name)
        plan.connect(AGENTS[name].settings(AgentWorkspace(root, options.review)))
    print(reveal("\n".join(plan.diff())) or "No file needs a change.", end="\n\n")
    if not options.remove:
        print(_gaps(name))
    if options.print:
        return False
    if plan.edited and not options.yes and not agrees("Make these changes? (yes or no) "):
        print("Nothing was changed. To go ahead without a question, add --yes.")
        return True
    _write(gate, caller, plan, root / "nbgate.toml")
    if not options.remove:
        print(reveal(f"{title} is connected. {AGENTS[name].next_step.format(root=root)}"))
        print("These settings name this machine's paths, so keep them out of a shared repository.")
    elif plan.is_recorded:
        print(f"{title} is disconnected.")
    else:
        print(reveal(f"{title} was not connected to {root} by this command."))
    return False


def _check_possible(root: Path, name: str) -> None:
    problem = ""
    if Path.home().resolve().is_relative_to(root):
        problem = f"The workspace would be {root}, whose settings hold for all your projects. "
        problem += "Run this in a project's folder."
    elif find_spec("mcp") is None:
        problem = f"This needs the MCP SDK: {sys.executable} -m pip install 'nbgate[agents]'"
    elif name == "jupyter-ai" and find_spec("jupyter_server_mcp") is None:
        problem = f"jupyter-ai 3 is not installed for {sys.executable}. Run this where it is."
    if problem:
        raise GateError(ErrorCode.INVALID_ARGUMENTS, problem)


def _gaps(name: str) -> str:
    lines = []
    for each in (name, *(personas() if name == "jupyter-ai" else ())):
        lines.append(f"What still goes round the gate with {AGENTS[each].title}:")
        lines += [f"  - {gap}" for gap in AGENTS[each].gaps]
    return "\n".join([*lines, ""])


def _write(gate: Gate, caller: Caller, plan: ConnectPlan, policy_file: Path) -> None:
    """The user has seen the edit to the policy, so it stays as trusted as it was."""
    policy = next((file for file in plan.edited if file.path == policy_file), None)
    was_trusted = policy and (not policy.exists or gate.governor.trust_report(caller).trusted)
    plan.write()
    if policy is None or not policy.after:
        return
    if was_trusted:
        gate.governor.trust(caller, hashlib.sha256(policy.content).hexdigest(), "cli")
    else:
        print("nbgate.toml is not trusted. To review and trust it, run: jupyter nbgate trust")
