"""Picks the cause of a failed start out of a JVM's output."""

import re

_EXCEPTION = re.compile(r'^(?:Caused by: |Exception in thread "[^"]*" )?(?:[\w$]+\.)+\w*(?:Exception|Error): (.+)')


def cause_of_failure(output: str) -> str:
    """The first fatal exception with its causes. Errors after it come from the shutdown that it set off."""
    lines = [line for line in output.splitlines() if line.strip() and not line[0].isspace()]
    first_error = next((number for number, line in enumerate(lines) if " ERROR " in line), 0)
    messages: list[str] = []
    for line in lines[first_error:]:
        if messages and not line.startswith("Caused by: "):
            break
        if (match := _EXCEPTION.match(line)) and not any(match[1] in message for message in messages):
            messages.append(match[1].rstrip("."))
    return ": ".join(messages) or " ".join(lines[-3:]).rstrip(".") or "it wrote nothing"
