"""The paper's model in plain PyTorch: the parity test's oracle and the benchmark's baseline."""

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
    def __init__(self, sizes, cell="gru", tied=True, merge="concat", width=128):
        super().__init__()
        widths = WIDTHS | {"item": width} if merge == "concat" else dict.fromkeys(WIDTHS, width)
        self.tables = nn.ModuleDict(
            {
                name: nn.Embedding(size, widths[name])
                for name, size in zip(WIDTHS, sizes, strict=True)
            }
        )
        for table in self.tables.values():
            nn.init.normal_(table.weight, std=0.05)
        features = OF_CURRENT_STAY + OF_NEXT_STAY
        self.mix = None if merge == "concat" else nn.Parameter(torch.ones(len(features) - 1))
        inputs = sum(widths[name] for name in features) if merge == "concat" else width
        self.rnn = {"gru": nn.GRU, "lstm": nn.LSTM}[cell](inputs, width, num_layers=2, dropout=0.1)
        self.dropout = nn.Dropout(0.3)
        self.decoder = nn.Linear(width, sizes[0], bias=False)
        if tied:
            self.decoder.weight = self.tables["item"].weight

    def states(self, stays):
        """[stay, trip, field] codes to [stay - 1, trip, width]."""
        vectors = [self.tables[name](stays[:-1, :, COLUMN[name]]) for name in OF_CURRENT_STAY]
        vectors += [self.tables[name](stays[1:, :, COLUMN[name]]) for name in OF_NEXT_STAY]
        if self.mix is None:
            merged = torch.cat(vectors, dim=-1)
        else:
            merged = vectors[0] * sum(w * v for w, v in zip(self.mix, vectors[1:], strict=True))
        return self.dropout(self.rnn(self.dropout(merged))[0])

    def forward(self, stays):
        """Logits and targets of the real steps. Shorter trips are padded with zeros."""
        targets = stays[1:, :, 0]
        return self.decoder(self.states(stays)[targets > 0]), targets[targets > 0]


def pad_trips(codes, starts, lengths):
    """Trips side by side, [stay, trip, field]."""
    steps = np.arange(lengths.max())[:, None]
    rows = np.where(steps < lengths, starts + steps, -1)
    return torch.from_numpy(codes[rows].astype(np.int64))
