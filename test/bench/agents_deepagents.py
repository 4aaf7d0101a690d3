"""Serves deepagents-acp on stdio, on the OpenAI-compatible server at the URL given."""

import asyncio
import sys

from acp import run_agent
from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from deepagents_acp.server import AgentServerACP
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import MemorySaver
from pydantic import SecretStr

agent = create_deep_agent(
    model=ChatOpenAI(model="mock", base_url=sys.argv[1], api_key=SecretStr("none")),
    backend=FilesystemBackend(root_dir=".", virtual_mode=True),
    checkpointer=MemorySaver(),
)
# The class leaves out ACP's optional methods.
asyncio.run(run_agent(AgentServerACP(agent=agent)))  # type: ignore[abstract]
