"""A tool that does nothing, called through LangGraph with its SQLite checkpointer.

Each call has a thread of its own, so that no growing history slows it.
"""

import itertools
import json
import sys
import time

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode


@tool
def nothing(n: int) -> str:
    """Do nothing."""
    return "done"


builder = StateGraph(MessagesState).add_node("tools", ToolNode([nothing])).add_edge(START, "tools")
numbers = itertools.count()
with SqliteSaver.from_conn_string("checkpoints.db") as saver:
    graph = builder.compile(checkpointer=saver)
    for line in sys.stdin:
        times = []
        for n in itertools.islice(numbers, int(line)):
            asked = AIMessage("", tool_calls=[{"name": "nothing", "args": {"n": n}, "id": str(n)}])
            start = time.perf_counter()
            state = graph.invoke({"messages": [asked]}, {"configurable": {"thread_id": str(n)}})
            times.append(time.perf_counter() - start)
            assert state["messages"][-1].content == "done"
        print(json.dumps(times), flush=True)
