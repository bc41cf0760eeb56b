"""The paper's model in plain PyTorch: the parity test's oracle and the benchmark's baseline."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import nn

# Table widths, in the column order of the encoded stays.
WIDTHS = {
    "item": 128,
    "hotel_country": 25,
    "booker_country": 25,
    "affiliate": 25,
    "device": 5,
    "weekday": 10,
    "month": 10,
    "year": 10,
    "nights": 10,
    "gap": 10,
}
COLUMN = {name: place for place, name in enumerate(WIDTHS)}
OF_CURRENT_STAY = [name for name in WIDTHS if name != "gap"]
OF_NEXT_STAY = ["gap", "weekday", "nights", "booker_country", "affiliate"]


class PaperModel(nn.Module):
    """Embeds each feature, merges the vectors, and runs two recurrent layers and a decoder."""

    def __init__(
        self,
        sizes: Sequence[int],
        cell: str = "gru",
        tied: bool = True,
        merge: str = "concat",
        width: int = 128,
    ) -> None:
        """`sizes` are the tables' numbers of rows. The rest are as in `jaxtrip.Config`."""
        super().__init__()
        features = OF_CURRENT_STAY + OF_NEXT_STAY
        if merge == "concat":
            widths = WIDTHS | {"item": width}
            input_width = sum(widths[name] for name in features)
            self.mix = None
        else:
            widths = dict.fromkeys(WIDTHS, width)
            input_width = width
            self.mix = nn.Parameter(torch.ones(len(features) - 1))
        self.tables = nn.ModuleDict()
        for name, size in zip(WIDTHS, sizes, strict=True):
            self.tables[name] = nn.Embedding(size, widths[name])
            nn.init.normal_(self.tables[name].weight, std=0.05)
        recurrent = {"gru": nn.GRU, "lstm": nn.LSTM}[cell]
        self.rnn = recurrent(input_width, width, num_layers=2, dropout=0.1)
        self.dropout = nn.Dropout(0.3)
        self.decoder = nn.Linear(width, sizes[0], bias=False)
        if tied:
            self.decoder.weight = self.tables["item"].weight

    def states(self, stays: torch.Tensor) -> torch.Tensor:
        """Turns [stay, trip, field] codes into [stay - 1, trip, width] states."""
        vectors = [self.tables[name](stays[:-1, :, COLUMN[name]]) for name in OF_CURRENT_STAY]
        vectors += [self.tables[name](stays[1:, :, COLUMN[name]]) for name in OF_NEXT_STAY]
        if self.mix is None:
            merged = torch.cat(vectors, dim=-1)
        else:
            merged = vectors[0] * sum(w * v for w, v in zip(self.mix, vectors[1:], strict=True))
        states, _ = self.rnn(self.dropout(merged))
        return self.dropout(states)

    def forward(self, stays: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Logits and targets of the real steps. Shorter trips are padded with zeros."""
        targets = stays[1:, :, 0]
        return self.decoder(self.states(stays)[targets > 0]), targets[targets > 0]


def exact_loss(states: torch.Tensor, targets: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
    """The mean cross-entropy of the targets that are not padding."""
    return nn.functional.cross_entropy(nn.functional.linear(states, table), targets, ignore_index=0)


def sampled_loss(
    states: torch.Tensor,
    targets: torch.Tensor,
    vectors: torch.Tensor,
    negatives: torch.Tensor,
    weights: torch.Tensor,
) -> torch.Tensor:
    """The same over weighted `negatives`. `vectors` are theirs, and then the targets'."""
    logits = states @ vectors[: len(negatives)].T + weights.log()
    others = logits.masked_fill(targets[:, None] == negatives, -torch.inf).logsumexp(dim=1)
    losses = nn.functional.softplus(others - (states * vectors[len(negatives) :]).sum(dim=1))
    return (losses * (targets > 0)).sum() / (targets > 0).sum()


def pad_trips(codes: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> torch.Tensor:
    """Puts trips side by side, [stay, trip, field], padded with the blank last row of `codes`."""
    steps = np.arange(lengths.max())[:, None]
    rows = np.where(steps < lengths, starts + steps, -1)
    return torch.from_numpy(codes[rows].astype(np.int64))


def graphed(step: Callable[[torch.Tensor], torch.Tensor]) -> Callable[[torch.Tensor], torch.Tensor]:
    """Records a CUDA graph of the step for each shape of batch, and replays it after that."""
    recorded, stream = {}, torch.cuda.Stream()

    def replay(stays: torch.Tensor) -> torch.Tensor:
        if stays.shape not in recorded:
            graph, inputs = torch.cuda.CUDAGraph(), stays.clone()
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):  # Libraries must set themselves up before the record.
                for _ in range(3):
                    step(inputs)
            with torch.cuda.graph(graph, stream=stream):
                recorded[stays.shape] = graph, inputs, step(inputs)
        graph, inputs, loss = recorded[stays.shape]
        inputs.copy_(stays)
        graph.replay()
        return loss

    return replay
