"""Train a model on a folder of frames. The same command resumes a run that was stopped."""

from __future__ import annotations

import argparse
import os
from dataclasses import fields
from pathlib import Path

from irsr.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a name from `irsr models`")
    parser.add_argument("data", type=Path, help="a folder of frames; each subfolder is a source")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the run's folder")
    parser.add_argument("--scale", type=int, help="default: the first that `irsr models` lists")
    parser.add_argument(
        "--weights", help="fine-tune these: a file, or `default`, `enhance` or `faithful`"
    )
    parser.add_argument(
        "--set",
        type=assignment,
        action="append",
        default=[],
        metavar="NAME=NUMBER",
        help="one of the model's settings, such as PIUnet's width, blocks or frames",
    )
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    recipe = parser.add_argument_group("recipe (docs/training.md has the defaults)")
    recipe.add_argument("--steps", type=int)
    recipe.add_argument("--batch", type=int, help="patches in a step")
    recipe.add_argument("--patch", type=int, help="a patch's side, in input pixels")
    recipe.add_argument("--learning-rate", type=float, help="the peak, before the cosine decay")
    recipe.add_argument("--weight-decay", type=float)
    recipe.add_argument("--optimiser", choices=["soap", "adam"])
    recipe.add_argument("--seed", type=int)
    recipe.add_argument("--workers", type=int, help="processes that prepare batches, for a GPU")
    options.add_degradation(recipe)
    recipe.add_argument(
        "--bfloat16", action="store_true", default=None, help="quicker where the processor has it"
    )
    recipe.add_argument("--generated", type=float, help="the fraction of generated patches")
    recipe.add_argument("--edges", type=float, help="the fraction that hold only perfect steps")
    recipe.add_argument("--zoomed", type=float, help="the fraction shrunk from a wider crop")
    recipe.add_argument("--grainy", type=float, help="the fraction given a fine grain")
    recipe.add_argument("--sharp", type=float, help="the fraction of cameras with no blur")
    recipe.add_argument("--points", type=float, help="the fraction that see faint point targets")
    recipe.add_argument(
        "--noisy", type=float, help="the fraction of pooled frames given noise and stripes"
    )
    recipe.add_argument("--control", type=float, metavar="ALPHA", help="the control term's weight")
    recipe.add_argument("--sharpen", type=float, help="in the control term's target, from 0 to 1")
    recipe.add_argument(
        "--share",
        type=assignment,
        action="append",
        default=[],
        metavar="SOURCE=WEIGHT",
        help="how often to draw from a subfolder, where the others have 1; 0 leaves it out",
    )


def assignment(text: str) -> tuple[str, float]:
    """Parse NAME=NUMBER."""
    name, value = text.rsplit("=", 1)
    return name, int(value) if value.isdigit() else float(value)


def run(arguments: argparse.Namespace) -> None:
    from irsr.training.checkpoint import run_in
    from irsr.training.loop import train
    from irsr.training.recipe import Recipe

    arguments.shares = dict(arguments.share) or None
    changes = options.given(arguments, *(field.name for field in fields(Recipe)))
    if earlier := run_in(arguments.output, arguments.model):
        changes = {**earlier.training["recipe"], **changes}
    weights = train(
        arguments.model,
        arguments.data,
        arguments.output,
        Recipe.for_model(arguments.model, bool(arguments.weights), **changes),
        scale=arguments.scale,
        settings=dict(arguments.set),
        start=arguments.weights,
        device=arguments.device,
    )
    if os.environ.get("RANK", "0") == "0":  # under torchrun, the one that wrote them
        print(weights)
