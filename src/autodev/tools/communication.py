"""The tools `talk`, `ask`, `handoff` and `stop`. Teammates read these calls in the log, so nothing is delivered."""

from typing import Annotated

from pydantic import Field

from autodev.tools.base import TextForm, ToolContext, ToolOutput, tool

Message = Annotated[str, Field(min_length=1)]


@tool("message", verb="says", text_form=TextForm(rest="message"))
async def talk(ctx: ToolContext, message: Message) -> ToolOutput:
    """Say something to your teammates and the user, and go on."""
    return ToolOutput("Said.")


@tool("message", verb="asks the user", text_form=TextForm(rest="question"))
async def ask(ctx: ToolContext, question: Message) -> ToolOutput:
    """Ask the user a question, if you cannot decide by yourself."""
    if answer := await ctx.host.ask(question):
        return ToolOutput(f"The user answers: {answer}")
    return ToolOutput("Nobody is there to answer. Use your own judgement, and say in your summary what you assumed.")


@tool("message", verb="hands off", ends_turn=True, text_form=TextForm(rest="message"))
async def handoff(ctx: ToolContext, message: str | None = None) -> ToolOutput:
    """End your turn, with a message for the next agent."""
    return ToolOutput("You handed off.", hands_off=True)


@tool("message", verb="asks to stop", ends_turn=True, text_form=TextForm(rest="summary"))
async def stop(ctx: ToolContext, summary: str | None = None) -> ToolOutput:
    """Finish, once the work is done."""
    return ToolOutput("Checking the work.", asks_to_stop=True)
