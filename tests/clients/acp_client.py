"""Has `digress acp` answer one prompt, through the protocol's Python library. It allows every call once."""

import asyncio
import os
import sys

import acp
from acp import schema


class Client:
    async def request_permission(self, options, session_id, tool_call, **_):
        print("asked:", tool_call.title)
        once = next(option for option in options if option.kind == "allow_once")
        outcome = schema.AllowedOutcome(outcome="selected", option_id=once.option_id)
        return schema.RequestPermissionResponse(outcome=outcome)

    async def session_update(self, session_id, update, **_):
        if update.session_update == "agent_message_chunk":
            print("text:", update.content.text)
        elif update.session_update == "tool_call_update" and update.status == "completed":
            print("completed:", update.content[0].type)


async def main(program, text):
    async with acp.spawn_agent_process(Client(), program, "acp", env=dict(os.environ)) as (agent, _):
        await agent.initialize(protocol_version=1)
        session = await agent.new_session(cwd=os.getcwd(), mcp_servers=[])
        prompt = [schema.TextContentBlock(type="text", text=text)]
        ended = await agent.prompt(session_id=session.session_id, prompt=prompt)
        print("stopped:", ended.stop_reason)


asyncio.run(main(*sys.argv[1:]))
