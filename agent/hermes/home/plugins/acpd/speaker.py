"""The agent whose words reach the daemon."""

from typing import Any

from hermes_constants import PARTIAL_STREAM_STUB_ID

from .agents import Agent
from .channel import Channel

CUT = "the model's stream was cut off before the answer ended"
# Hermes streams these as if the model had said them.
STREAM_WARNINGS = ("\n\n⚠ Connection dropped mid tool-call", "\n\n⚠ Stream stalled mid tool-call")


class Speaker(Agent):
    """Gives up when a stream is cut after some text, where Hermes would try again and repeat it."""

    def __init__(self, channel: Channel | None, **options: Any) -> None:
        self.channel = channel
        self.spoke = False  # in the latest model call
        self.begun = False  # in any
        self.cut = False
        super().__init__(stream_delta_callback=self.say, reasoning_callback=self.think, **options)

    def say(self, text: str | None) -> None:
        if not text or not self.channel or self.cut or self._tool_guardrail_halt_decision:
            return
        if text.startswith(STREAM_WARNINGS):
            self.give_up()
            return
        self.channel.send(text=text if self.begun else text.lstrip("\n"))
        self.spoke = self.begun = True

    def think(self, text: str) -> None:
        if self.channel:
            self.channel.send(thought=text)

    def give_up(self) -> None:
        self.cut = True
        self.interrupt()

    def _claim_stream_writer(self) -> Any:
        """Hermes calls this for each attempt at a stream."""
        if self.spoke:
            self.give_up()
        return super()._claim_stream_writer()

    def _interruptible_api_call(self, *args: Any, **options: Any) -> Any:
        self.spoke = False
        return super()._interruptible_api_call(*args, **options)

    def _interruptible_streaming_api_call(self, *args: Any, **options: Any) -> Any:
        self.spoke = False
        try:
            response = super()._interruptible_streaming_api_call(*args, **options)
            if not (self.cut or (self.spoke and is_cut(response))):
                return response
        except Exception as error:
            if not self.spoke or isinstance(error, InterruptedError):
                raise
        self.give_up()
        raise InterruptedError(CUT)


def is_cut(response: Any) -> bool:
    """Hermes marks a broken stream, but not every one that closes cleanly before its last event."""
    if hasattr(response, "stop_reason"):  # Anthropic's Messages API
        return response.stop_reason is None
    if hasattr(response, "status"):  # OpenAI's Responses API
        return bool(response.status == "failed" or (response.id is None and response.usage is None))
    return bool(getattr(response, "id", "") == PARTIAL_STREAM_STUB_ID)
