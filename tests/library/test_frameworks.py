"""Each framework's real package runs a tool loop with a reduction, an epoch and a restore."""

import asyncio

import agents
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.language_models import FakeListChatModel
from langchain_core.tools import tool
from langchain_google_genai import ChatGoogleGenerativeAI
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from ctxplan import Source
from ctxplan.integrations.langchain import PlannerMiddleware, planned
from support import script
from support.library import sdk_client
from support.script import log, needle, reading, restore

CLAUDE, GPT = "claude-sonnet-4-6", "gpt-6.3-astra"


def bash(command: str) -> str:
    """Run a command."""
    return script.shell(command)


@pytest.fixture
def planner(desk):
    """Checks the run afterwards."""
    desk.script(script.bash("run build"), restore(query="777777"), *reading(9))
    yield desk.planner(Source(lambda: "Be brief.", id="rules", kind="instruction"), models={"*": {"window": 14_000}})
    assert len(desk.prompts) == 12 and all("Be brief." in prompt.text for prompt in desk.prompts)
    assert [needle("build") in prompt.text for prompt in desk.prompts[1:3]] == [False, True]
    assert any(decision.action == "reduce" for decision in desk.traces[1].decisions)
    assert any(trace.epoch for trace in desk.traces) and max(prompt.tokens for prompt in desk.prompts) < 14_000
    assert sum(len(call.restores) for trace in desk.traces for call in trace.model_calls) == 1


def chat_model(name, url):
    if name == "anthropic":
        return ChatAnthropic(model=CLAUDE, base_url=url, api_key="dummy")
    if name == "gemini":
        return ChatGoogleGenerativeAI(model="gemini-3.1-pro", base_url=url, api_key="dummy")
    model = GPT if name == "responses" else "gpt-5"
    return ChatOpenAI(model=model, base_url=f"{url}/v1", api_key="dummy", use_responses_api=name == "responses")


@pytest.mark.parametrize("way", ["invoke", "astream"])
def test_langchain_middleware(desk, planner, protocol, way):
    agent = create_agent(chat_model(protocol.name, desk.url), [bash], middleware=[PlannerMiddleware(planner)])
    question = {"messages": [{"role": "user", "content": "Fix the build."}]}

    async def streamed():
        events = agent.astream(question, stream_mode=["messages", "values"])
        return [value async for mode, value in events if mode == "values"][-1]

    messages = (agent.invoke(question) if way == "invoke" else asyncio.run(streamed()))["messages"]
    assert messages[-1].text == "Done." and messages[2].text == log("build")
    assert len({call.run_id for call in desk.store.calls(100)}) == 1


def test_a_langgraph_node(desk, planner):
    model = planned(chat_model("anthropic", desk.url), planner.session()).bind_tools([tool(bash)])
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode([bash]))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    assert graph.compile().invoke({"messages": ["Fix the build."]})["messages"][-1].text == "Done."


def test_each_langgraph_thread_has_its_own_session(desk):
    planner = desk.planner(Source(lambda inputs: f"For {inputs.state['user']}.", id="user", tier="session"))
    middleware, model = PlannerMiddleware(planner, max_sessions=2), chat_model("anthropic", desk.url)
    agent = create_agent(model, [bash], middleware=[middleware], checkpointer=InMemorySaver())
    for user in ("ada", "bo", "ada"):
        middleware.session(user).state.setdefault("user", user)
        agent.invoke({"messages": ["Hello."]}, {"configurable": {"thread_id": user}})
    assert ["For ada." in prompt.text for prompt in desk.prompts] == [True, False, True]
    assert [call.run_id for call in desk.store.calls(9)] == ["ada", "bo", "ada"]
    middleware.session("cy")
    assert middleware.session("ada").state and not middleware.session("bo").state
    model.invoke("Hello.")
    assert desk.prompts[-1].text == "Hello."
    with pytest.raises(TypeError, match="not FakeListChatModel"):
        planned(FakeListChatModel(responses=["ok"]), planner.session())


@pytest.mark.parametrize("name", ["anthropic", "responses"])
def test_pydantic_ai(desk, planner, name):
    client = planner.session().wrap(sdk_client(name, desk.url, is_async=True))
    if name == "anthropic":
        model = AnthropicModel(CLAUDE, provider=AnthropicProvider(anthropic_client=client))
    else:
        model = OpenAIResponsesModel(GPT, provider=OpenAIProvider(openai_client=client))
    assert asyncio.run(pydantic_ai.Agent(model, tools=[bash]).run("Fix the build.")).output == "Done."


def test_the_openai_agents_sdk(desk, planner, stream):
    client = planner.session().wrap(sdk_client("responses", desk.url, is_async=True))
    agent = agents.Agent("engineer", model=agents.OpenAIResponsesModel(GPT, client), tools=[agents.function_tool(bash)])
    options = {"max_turns": 20, "run_config": agents.RunConfig(tracing_disabled=True)}

    async def streamed():
        result = agents.Runner.run_streamed(agent, "Fix the build.", **options)
        assert [event async for event in result.stream_events()]
        return result

    result = asyncio.run(streamed() if stream else agents.Runner.run(agent, "Fix the build.", **options))
    assert result.final_output == "Done."
