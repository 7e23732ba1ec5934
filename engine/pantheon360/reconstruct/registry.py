"""The reconstructors, by name. This module imports nothing heavy, so that `--help` is quick."""

from typing import TYPE_CHECKING, Literal, NamedTuple


class Reconstructor(NamedTuple):
    module: str  # loaded on use, since each brings libraries that the others do without
    network: str | None = None  # the name there of a `pipeline.Network`, whose weights are `MODELS[name]`
    matches: bool = True  # whether it compares photos with each other
    places: bool = True  # whether its poses are its own; a network that gives none leaves them to stereo


RECONSTRUCTORS = {
    "stereo": Reconstructor("pantheon360.reconstruct.pipeline"),
    "layout": Reconstructor("pantheon360.reconstruct.layout", matches=False, places=False),
    "pi3": Reconstructor("pantheon360.reconstruct.pi3.reconstructor", "propose_pi3"),
    "monocular": Reconstructor("pantheon360.reconstruct.monocular", "propose_monocular", places=False),
}
PLACING = tuple(name for name, each in RECONSTRUCTORS.items() if each.places)
if TYPE_CHECKING:
    MatchingName = str
    PlacingName = str
else:  # pydantic and typer take their choices from these
    MatchingName = Literal[tuple(name for name, each in RECONSTRUCTORS.items() if each.matches)]
    PlacingName = Literal[PLACING]
