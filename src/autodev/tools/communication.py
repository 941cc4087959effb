"""`talk`, `ask`, `handoff` and `stop`. Teammates read these commands in the log, so nothing has to be delivered."""

from typing import Annotated

from pydantic import Field

from autodev.tools.tool import Outcome, Workbench, tool

Message = Annotated[str, Field(min_length=1)]


@tool(reads_only=True, rest="message")
async def talk(bench: Workbench, message: Message) -> Outcome:
    """Say something to your teammates and the user, and go on."""
    return Outcome("Said.")


@tool(reads_only=True, rest="question")
async def ask(bench: Workbench, question: Message) -> Outcome:
    """Ask the user a question, if you cannot decide by yourself."""
    if answer := await bench.outside.ask(question):
        return Outcome(f"The user answers: {answer}")
    return Outcome("Nobody is there to answer. Use your own judgement, and say in your summary what you assumed.")


@tool(reads_only=True, rest="message")
async def handoff(bench: Workbench, message: str | None = None) -> Outcome:
    """End your turn, with a message for the next agent."""
    return Outcome("You handed off.", hands_off=True)


@tool(reads_only=True, rest="summary")
async def stop(bench: Workbench, summary: str | None = None) -> Outcome:
    """Finish, once the work is done."""
    return Outcome("Checking the work.", stop=True)
