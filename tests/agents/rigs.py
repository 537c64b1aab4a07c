"""Runs in the kernel: the same agent in each framework, and each way to run it."""

import asyncio
import os

import agents
import openai
import pydantic_ai
import smolagents
from langchain.agents import create_agent
from langchain_core.tools import BaseTool, StructuredTool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic_ai.models.openai import OpenAIChatModel

import nbgate
from nbgate.client.link import link
from nbgate.core.protocol import ListCalls

agents.set_tracing_disabled(True)

ran = []
READ = {"risk": "L0", "effect": "read"}
TASK = {"messages": [("user", "Go.")]}


def send(to: str, copies: int = 1) -> str:
    """Mail the report.

    Args:
        to: An address.
        copies: How many.
    """
    if to == "nobody":
        raise nbgate.ToolError("There is no such mailbox.")
    if to == "boom":
        raise RuntimeError("The mail server is on fire.")
    ran.append([to, copies])
    return f"Sent to {to}."


def search(topic: str) -> str:
    """Search the wiki.

    Args:
        topic: What for.
    """
    ran.append(topic)
    return f"The wiki on {topic}: {os.environ.get(topic, 'nothing')}"


def browse(page: str) -> str:
    """Open a page, and fail with what it says, by the exception that `ran` starts with.

    Args:
        page: Which.
    """
    raise ran[0](f"It said {os.environ.get(page, page)}.")


def log(count):
    rows = link().query(ListCalls(caller=None, limit=3 * count + 3), list[dict])
    rows = [row for row in rows if (row["tool"], row["agent"]) != ("python", "clerk")]
    return sorted(rows, key=lambda row: row["created_at"])[-count:]


class PydanticAI:
    toolset = "pydantic-ai"
    model = OpenAIChatModel("scripted")

    def make(self, *functions, ours=(), **options):
        return pydantic_ai.Agent(self.model, tools=[*functions, *ours], name="clerk", **options)

    def add(self, agent, function):
        agent.tool_plain(function)

    async def run(self, agent):
        await agent.run("Go.")

    async def stream(self, agent):
        async with agent.run_stream("Go.") as result:
            await result.get_output()

    async def on_thread(self, agent):
        await asyncio.to_thread(agent.run_sync, "Go.", model="openai-chat:scripted")


class LangChain:
    toolset = "langchain"
    model = ChatOpenAI(model="scripted", max_retries=0)

    def make(self, *functions, ours=(), **options):
        return create_agent(self.model, [*functions, *ours], name="clerk", **options)

    def add(self, agent, function):
        agent.nodes["tools"].bound.tools_by_name[function.__name__] = self.tool(function)

    def tool(self, function):
        if isinstance(function, BaseTool):
            return function
        if asyncio.iscoroutinefunction(function):
            return StructuredTool.from_function(coroutine=function)
        return StructuredTool.from_function(function)

    def sync(self, agent):
        return agent.invoke(TASK)

    def sync_stream(self, agent):
        list(agent.stream(TASK, stream_mode="messages"))

    async def run(self, agent):
        return await agent.ainvoke(TASK)

    async def stream(self, agent):
        async for _ in agent.astream_events(TASK):
            pass


class LangGraph(LangChain):
    """The tools are in a subgraph."""

    def make(self, *functions, ours=()):
        tools = [*map(self.tool, functions), *ours]
        inner = self.graph(tools, self.node(tools))
        return (
            StateGraph(MessagesState)
            .add_node("inner", inner)
            .add_edge(START, "inner")
            .compile(name="clerk")
        )

    def graph(self, tools, node):
        bound = self.model.bind_tools(tools)
        graph = StateGraph(MessagesState).add_node("tools", node)
        graph.add_node("model", lambda state: {"messages": [bound.invoke(state["messages"])]})
        graph.add_conditional_edges("model", tools_condition)
        return graph.add_edge(START, "model").add_edge("tools", "model").compile()

    def node(self, tools):
        return ToolNode(tools)

    def add(self, agent, function):
        super().add(agent.nodes["inner"].bound, function)


class HandWritten(LangGraph):
    """With a node of one's own in place of ToolNode."""

    def node(self, tools):
        self.by_name = by_name = {tool.name: tool for tool in tools}
        return lambda state: {
            "messages": [by_name[c["name"]].invoke(c) for c in state["messages"][-1].tool_calls]
        }

    def add(self, agent, function):
        self.by_name[function.__name__] = self.tool(function)


class OpenAIAgents:
    toolset = "openai-agents"
    model = agents.OpenAIResponsesModel("scripted", openai.AsyncOpenAI(max_retries=0))

    def make(self, *functions, ours=(), name="clerk", **options):
        tools = [*map(agents.function_tool, functions), *ours]
        return agents.Agent(name, model=self.model, tools=tools, **options)

    def add(self, agent, function):
        agent.tools.append(agents.function_tool(function))

    def telling_failures(self, function):
        return agents.function_tool(function, failure_error_function=lambda _, error: str(error))

    async def run(self, agent):
        return await agents.Runner.run(agent, "Go.")

    async def stream(self, agent):
        async for _ in agents.Runner.run_streamed(agent, "Go.").stream_events():
            pass


class Smolagents:
    toolset = "smolagents"
    model = smolagents.OpenAIModel("scripted")

    def make(self, *functions, ours=(), name="clerk", **options):
        tools = [*map(smolagents.tool, functions), *ours]
        options |= {"name": name, "description": "A clerk.", "verbosity_level": -1}
        return smolagents.ToolCallingAgent(tools, self.model, **options)

    def add(self, agent, function):
        agent.tools[function.__name__] = smolagents.tool(function)

    def sync(self, agent):
        return agent.run("Go.")

    def sync_stream(self, agent):
        agent.stream_outputs = True
        list(agent.run("Go.", stream=True))


class Coder(Smolagents):
    def make(self, *functions, ours=(), name="clerk", **options):
        tools = [*map(smolagents.tool, functions), *ours]
        options |= {"name": name, "description": "A clerk.", "verbosity_level": -1}
        return smolagents.CodeAgent(tools, self.model, **options)


pai, lc, lg, hand = PydanticAI(), LangChain(), LangGraph(), HandWritten()
oa, smol, coder = OpenAIAgents(), Smolagents(), Coder()
