"""A plain agent on the official SDK. Usage: local_agent.py tidy|stamped ROUNDS LINES

A model this small cannot choose commands, so each of its replies is given the next one from a list.
It prints each call's usage as a line of JSON.
"""

import json
import subprocess
import sys
from datetime import UTC, datetime

import openai

PARAMETERS = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
TOOLS = [{"type": "function", "function": {"name": "bash", "description": "Run a command.", "parameters": PARAMETERS}}]
RULES = """\
You review the pricing code of a shop, one module at a time.
Read a module before you say anything about it, and quote it exactly.
Prices are whole cents. Report any function that could return more than its limit.
Do not change a file unless the user asks you to. Keep each answer to one short sentence."""


def system(style):
    stamp = f"Current time: {datetime.now(UTC):%Y-%m-%d %H:%M:%S.%f}\n"
    return {"role": "system", "content": stamp * (style == "stamped") + RULES}


def main(style, rounds, lines):
    client, history = openai.OpenAI(max_retries=0, timeout=None), [{"role": "user", "content": "Review every module."}]
    for number in range(int(rounds)):
        reply = client.chat.completions.create(
            model="local", messages=[system(style), *history], tools=TOOLS, temperature=0, stop="<tool", max_tokens=8
        )
        usage = {"prompt": reply.usage.prompt_tokens, "cached": reply.usage.prompt_tokens_details.cached_tokens}
        print(json.dumps(usage), flush=True)
        command = f"head -n {lines} part{number}.py"
        function = {"name": "bash", "arguments": json.dumps({"command": command})}
        call = {"id": f"call_{number}", "type": "function", "function": function}
        history += [
            {"role": "assistant", "content": reply.choices[0].message.content or "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": subprocess.getoutput(command)},
        ]


if __name__ == "__main__":
    main(*sys.argv[1:])
