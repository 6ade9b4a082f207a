"""Which reactions count as feedback."""

from typing import Literal

_RATINGS: dict[str, Literal["up", "down"]] = {
    **dict.fromkeys(("\N{THUMBS UP SIGN}", "\N{HEAVY BLACK HEART}", "+1", "thumbsup", "heart"), "up"),
    **dict.fromkeys(("\N{THUMBS DOWN SIGN}", "-1", "thumbsdown"), "down"),
}
_SKIN_TONES_AND_STYLE = "\U0001f3fb\U0001f3fc\U0001f3fd\U0001f3fe\U0001f3ff\ufe0f"


def rating_of(emoji: str) -> Literal["up", "down"] | None:
    """The rating that an emoji stands for. Takes the character, or Slack's name, such as `+1::skin-tone-3`."""
    return _RATINGS.get(emoji.partition("::")[0].rstrip(_SKIN_TONES_AND_STYLE))
