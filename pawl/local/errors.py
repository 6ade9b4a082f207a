"""Expected failures. Each message is one line that gives the cause and the remedy."""


class LocalModelError(Exception):
    """The model cannot be fetched, converted, loaded or run."""


class InvalidRequest(LocalModelError):
    """The request is at fault, so repeating it cannot help."""


class UnknownAdapter(InvalidRequest):
    def __init__(self, name: str) -> None:
        super().__init__(f"The adapter {name[:200]!r} is not loaded. Load it with /v1/load_lora_adapter.")
