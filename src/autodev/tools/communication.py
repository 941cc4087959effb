"""`talk`, `ask`, `handoff` and `stop`. Teammates read these commands in the log, so nothing has to be delivered."""

from typing import Annotated

from pydantic import Field

from autodev.tools.base import ToolContext, ToolOutput, tool

Message = Annotated[str, Field(min_length=1)]


@tool(reads_only=True, rest="message")
async def talk(bench: ToolContext, message: Message) -> ToolOutput:
    """Say something to your teammates and the user, and go on."""
    return ToolOutput("Said.")


@tool(reads_only=True, rest="question")
async def ask(bench: ToolContext, question: Message) -> ToolOutput:
    """Ask the user a question, if you cannot decide by yourself."""
    if answer := await bench.outside.ask(question):
        return ToolOutput(f"The user answers: {answer}")
    return ToolOutput("Nobody is there to answer. Use your own judgement, and say in your summary what you assumed.")


@tool(reads_only=True, rest="message")
async def handoff(bench: ToolContext, message: str | None = None) -> ToolOutput:
    """End your turn, with a message for the next agent."""
    return ToolOutput("You handed off.", hands_off=True)


@tool(reads_only=True, rest="summary")
async def stop(bench: ToolContext, summary: str | None = None) -> ToolOutput:
    """Finish, once the work is done."""
    return ToolOutput("Checking the work.", stop=True)
