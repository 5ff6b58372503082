"""A language model, with the parameters that the user chose for it."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from ..records import Call, Image, Message, Params
from .prompts.template import Templates

SHORT, LONG = 64, 512
"""Output caps to start from. Small ones save token quota, and the engine raises them at need."""


class Model(Struct, frozen=True):
    """`pinned` names what the user set, which nothing may change."""

    name: str
    params: Params = Params(temperature=0.0)
    pinned: tuple[str, ...] = ()
    max_tokens: int | None = None
    structured: bool = False
    templates: Templates | None = None
    follows_up: bool = True

    def writing(self, task: str, material: str, purpose: str, images: Sequence[Image] = ()) -> Call:
        """A call about the instruction alone. All samples, orders and outputs share its reply."""
        return Call(
            self.name,
            (Message("system", task), Message("user", material, tuple(images))),
            replace(self.params, logprobs=None),
            cap=self.max_tokens or LONG,
            pinned=self.pinned,
            shared=True,
            purpose=purpose,
            breaks=((0, len(task)),),
        )
