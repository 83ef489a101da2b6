"""EIRSR's row-column transformer block (RCTB): attention within strips, across and then down."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

_MOST_ENCODERS, _LAYERS, _DROPOUT = 4, 2, 0.1


class _EncoderLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, inner = heads, heads * width
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * inner))
        self.merge = nn.Sequential(nn.Linear(inner, width), nn.GELU())
        narrow = nn.Linear(width, inner // 8), nn.GELU(), nn.Linear(inner // 8, width)
        self.mlp = nn.Sequential(nn.LayerNorm(width), *narrow)

    def forward(self, tokens: Tensor) -> Tensor:
        strips, length, width = map(int, tokens.shape)
        projected = self.project(tokens).reshape(strips, length, 3 * self.heads, width)
        queries, keys, values = projected.transpose(1, 2).chunk(3, dim=1)
        attended = functional.scaled_dot_product_attention(queries, keys, values)
        tokens = tokens + self.merge(attended.transpose(1, 2).reshape(strips, length, -1))
        return tokens + self.mlp(tokens)


class Rctb(nn.Module):
    """The row-column transformer block: attention within strips of rows, and of columns."""

    def __init__(self, width: int, heads: int, strips: int, rows: bool, columns: bool) -> None:
        """Make a block. With 0 `strips`, each row and each column is one.

        Each quarter of the map has an encoder of its own, which serves all the strips within it.
        """
        super().__init__()
        self.strips, self.rows, self.columns = strips, rows, columns
        self.norm = nn.Sequential(nn.LayerNorm(width), nn.Dropout(_DROPOUT))
        self.encoders = nn.ModuleList(
            nn.Sequential(
                *(_EncoderLayer(width, heads) for _ in range(_LAYERS)), nn.LayerNorm(width)
            )
            for _ in range(math.gcd(strips, _MOST_ENCODERS))
        )
        self.join = nn.Sequential(nn.Linear(width, width), nn.GELU())

    def forward(self, features: Tensor) -> Tensor:
        pixels = features.permute(0, 2, 3, 1)
        if self.rows:
            pixels = self._within_strips(pixels)
        if self.columns:
            pixels = self._within_strips(pixels.transpose(1, 2)).transpose(1, 2)
        return pixels.permute(0, 3, 1, 2)

    def _within_strips(self, pixels: Tensor) -> Tensor:
        _, rows, columns, width = map(int, pixels.shape)
        tokens = rows * columns // (self.strips or rows)
        parts = self.norm(pixels).chunk(len(self.encoders), dim=1)
        encoded = [
            encoder(part.reshape(-1, tokens, width)).reshape(part.shape)
            for encoder, part in zip(self.encoders, parts)
        ]
        return self.join(torch.cat(encoded, dim=1))
