"""Train a model on a folder of frames. The same command resumes a run that was stopped."""

from __future__ import annotations

import argparse
from pathlib import Path

from irsr.cli import options

_SETTINGS = ("width", "blocks", "frames")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a name from `irsr models`")
    parser.add_argument("data", type=Path, help="a folder of frames; each subfolder is a source")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the run's folder")
    parser.add_argument("--scale", type=int, help="default: the first that `irsr models` lists")
    for name in _SETTINGS:
        parser.add_argument(f"--{name}", type=int, help="for PIUnet and its variants")
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    recipe = parser.add_argument_group("recipe (docs/training.md has the defaults)")
    recipe.add_argument("--steps", type=int)
    recipe.add_argument("--batch", type=int, help="patches in a step")
    recipe.add_argument("--patch", type=int, help="a patch's side, in input pixels")
    recipe.add_argument("--learning-rate", type=float, help="the peak, before the cosine decay")
    recipe.add_argument("--seed", type=int)
    recipe.add_argument("--generated", type=float, help="the fraction of generated patches")
    recipe.add_argument(
        "--share",
        type=share,
        action="append",
        default=[],
        metavar="SOURCE=WEIGHT",
        help="how often to draw from a subfolder, where the others have 1; 0 leaves it out",
    )


def share(text: str) -> tuple[str, float]:
    source, weight = text.rsplit("=", 1)
    return source, float(weight)


def run(arguments: argparse.Namespace) -> None:
    from irsr.training.loop import train
    from irsr.training.recipe import Recipe

    changes = options.given(
        arguments, "steps", "batch", "patch", "learning_rate", "seed", "generated"
    )
    recipe = Recipe.for_model(arguments.model, **changes, shares=dict(arguments.share))
    where = arguments.model, arguments.data, arguments.output
    settings = options.given(arguments, *_SETTINGS)
    print(train(*where, recipe, scale=arguments.scale, settings=settings, device=arguments.device))
