"""The whole state machine. `graph` has no checkpointer, since `langgraph dev` brings its own."""

from typing import Any

from langgraph.graph import END, START, StateGraph

from kernelopt.graph import capturing, releasing, searching, verifying
from kernelopt.graph.state import Outcome, Request, State
from kernelopt.graph.steps import node

# Budgets and the settings end a search, not LangGraph's step count.
RECURSION_LIMIT = 100_000


def builder() -> StateGraph[Any, Any, Any, Any]:
    steps = StateGraph(State, input_schema=Request, output_schema=Outcome)
    steps.add_node("start", capturing.start, input_schema=Request)
    for step in (
        capturing.capture,
        capturing.survey,
        searching.analyzer,
        searching.profiler,
        searching.planner,
        searching.coder,
        searching.trial,
        searching.reviewer,
        searching.combine,
        searching.replan,
        verifying.baselines,
        releasing.conclude,
        releasing.release,
    ):
        steps.add_node(step.__name__, node(step))
    steps.add_node("verify", verifying.verify)

    steps.add_edge(START, "start")
    steps.add_edge("start", "capture")
    steps.add_conditional_edges(
        "capture", searching.after_round, {"next round": "survey", "done": "baselines"}
    )
    # Side by side, so that a hand-off asks both in one trip.
    steps.add_edge("survey", "analyzer")
    steps.add_edge("survey", "profiler")
    steps.add_edge("analyzer", "planner")
    steps.add_edge("profiler", "planner")
    steps.add_conditional_edges("planner", searching.after_planner)
    steps.add_edge("coder", "trial")
    steps.add_conditional_edges("trial", searching.after_trial)
    steps.add_edge("reviewer", "combine")
    steps.add_conditional_edges(
        "combine", searching.after_round, {"next round": "survey", "meltdown": "replan", "done": "baselines"}
    )
    steps.add_edge("replan", "planner")
    steps.add_conditional_edges("baselines", verifying.after_gates)
    steps.add_conditional_edges("verify", verifying.after_gates)
    steps.add_conditional_edges(
        "conclude", releasing.after_shape, {"next shape": "capture", "release": "release"}
    )
    steps.add_edge("release", END)
    return steps


graph = builder().compile(name="kernelopt").with_config(recursion_limit=RECURSION_LIMIT)
