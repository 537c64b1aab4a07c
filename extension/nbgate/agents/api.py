"""The public functions that put an agent behind the gate."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from nbgate.agents import catalog, frameworks, providers
from nbgate.agents.guards import Guard, guard_of

A = TypeVar("A")


def guard(
    agent: A,
    *,
    tools: Mapping[str, Mapping[str, Any]] | None = None,
    exempt: Iterable[str] | None = None,
) -> A:
    """Send every tool call of an agent and its sub-agents through the gate, and return the agent.

    `tools` gives the `risk`, `effect` or `untrusted` of the agent's own tools, by name. `exempt`
    names tools that nbgate cannot intercept, and that the agent may keep all the same. A keyword
    that is left out keeps what an earlier `guard` gave it.
    """
    adapter = frameworks.adapter_for(agent)
    target = adapter.unwrap(agent)
    adapter.guard(target, (guard_of(target) or Guard()).revised(tools, exempt))
    return agent


def toolset(framework: str, tools: Iterable[str] | None = None) -> list[Any]:
    """The gate's tools, or those named, as a list for a framework's `tools=`.

    `framework` is "pydantic-ai", "langchain", "openai-agents" or "smolagents".
    """
    adapter = frameworks.adapter_named(framework)
    # A framework has its own way to end a task.
    return [adapter.offer(offer) for offer in catalog.offers(tools, unless_named={"finish"})]


def schemas(provider: str, tools: Iterable[str] | None = None) -> list[dict[str, Any]]:
    """The gate's tools, or those named, for the `tools=` of a request to a model.

    `provider` is "openai" (Chat Completions), "openai-responses" or "anthropic".
    """
    dialect = providers.named(provider)
    return [dialect.schema(offer) for offer in catalog.offers(tools)]


def dispatch(message: object, *, agent: str | None = None) -> list[dict[str, Any]]:
    """Run the tool calls of a model's turn, and return one message for each call id.

    `message` is the whole response, from the SDK or as plain data. If that was cut off, no call
    runs. The assistant's message or its content will do too, but may not say whether it was cut.
    The messages are in that provider's format. There are none if the model called no tool.
    """
    from nbgate.agents.dispatch import answer

    return answer(message, agent)
