"""An evaluation as a table."""

from __future__ import annotations

from tabulate import tabulate

from irsr.evaluation.scoring import Evaluation


def as_table(result: Evaluation, style: str = "simple") -> str:
    """Lay out the scores with a row for each source, in one of tabulate's styles."""
    rows = [
        {
            "source": name,
            "frames": score.frames,
            f"{result.metric} dB": f"{score.psnr_db:.2f}",
            "bicubic": f"{score.bicubic_psnr_db:.2f}",
            "gain": f"{score.gain_db:+.3f}",
            "worst gain": f"{score.worst_gain_db:+.3f}",
            "SSIM": f"{score.ssim:.4f}",
            "bicubic SSIM": f"{score.bicubic_ssim:.4f}",
            "bias": f"{score.bias:+.2g}",
            "peak error": f"{score.peak_error:.4g}",
            **({"in 90% interval": f"{score.coverage[90]:.1%}"} if score.coverage else {}),
        }
        for name, score in (*result.sources.items(), ("all", result.overall))
    ]
    alignment = ["left"] + ["right"] * (len(rows[0]) - 1)
    return tabulate(rows, "keys", style, disable_numparse=True, colalign=alignment)
