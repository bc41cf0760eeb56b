"""Counts the kernels and the bytes of a compiled program, from the text of its HLO."""

import collections
import dataclasses
import math
import re
from collections.abc import Iterator

_COMPUTATION = re.compile(r"^(ENTRY )?%([\w.-]+) [^\n]*\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_INSTRUCTION = re.compile(
    r"^ +(?:ROOT )?%([\w.-]+) = (.+?) ([a-z][\w-]*)\((.*?)\)(.*)$", re.MULTILINE
)
_ARRAY = re.compile(r"\b(?:pred|[a-z]+(\d+))\[([\d,]*)\]")
_BOOKKEEPING = re.compile("parameter|constant|tuple|get-tuple-element|bitcast|opt-barrier|.*-done")
_COLLECTIVE = re.compile("all-reduce|all-gather|all-to-all|reduce-scatter|collective-permute")
_READS_A_PART = ("slice", "dynamic-slice", "gather")
_PLACE_OF_UPDATES = {"dynamic-update-slice": 1, "scatter": 2}


@dataclasses.dataclass(frozen=True)
class Instruction:
    name: str
    shape: str
    opcode: str
    arguments: str
    attributes: str

    @property
    def operands(self) -> list[str]:
        return re.findall(r"%([\w.-]+)", self.arguments)

    @property
    def sizes(self) -> list[int]:
        """In bytes, of each array that it gives."""
        arrays = _ARRAY.findall(self.shape)
        return [
            int(bits or 8) // 8 * math.prod(map(int, re.findall(r"\d+", axes)))
            for bits, axes in arrays
        ]

    def called(self, attribute: str) -> str | None:
        found = re.search(rf"\b{attribute}=%([\w.-]+)", self.attributes)
        return found and found[1]


Computation = dict[str, Instruction]


@dataclasses.dataclass
class Cost:
    """Of one run of a program, on one of its devices."""

    kernels: int = 0
    moved_bytes: float = 0
    """To and from the device's memory, as if it had no cache."""
    host_waits: int = 0
    """Loops and branches that depend on data. Their bodies are counted once."""
    exchanged: list[int] = dataclasses.field(default_factory=list)
    """The bytes of each array that a collective delivers from other devices."""


def cost_of(text: str) -> Cost:
    """`text` is `jax.stages.Compiled.as_text()`."""
    computations: dict[str, Computation] = {}
    for is_entry, name, body in _COMPUTATION.findall(text):
        instructions = {found[0]: Instruction(*found) for found in _INSTRUCTION.findall(body)}
        computations["" if is_entry else name] = instructions
    cost = Cost()
    for times, instruction, computation in _executed(computations, "", 1, cost):
        cost.kernels += times
        if _COLLECTIVE.match(instruction.opcode):
            lists_operands = instruction.shape.startswith("((")  # As an asynchronous one does.
            cost.exchanged += (
                times * instruction.sizes[lists_operands * len(instruction.operands) :]
            )
        cost.moved_bytes += times * _moved(instruction, computation, computations)
    return cost


def _executed(
    computations: dict[str, Computation], name: str, times: int, cost: Cost
) -> Iterator[tuple[int, Instruction, Computation]]:
    for instruction in computations[name].values():
        if body := instruction.called("body"):
            turns = re.search(r'"known_trip_count":\{"n":"(\d+)"', instruction.attributes)
            cost.host_waits += times * (turns is None)
            yield from _executed(computations, body, times * int(turns[1] if turns else 1), cost)
        elif instruction.opcode in ("call", "async-start"):
            inner = instruction.called("to_apply") or instruction.called("calls") or ""
            yield from _executed(computations, inner, times, cost)
        elif not _BOOKKEEPING.fullmatch(instruction.opcode):
            cost.host_waits += times * (instruction.opcode == "conditional")
            yield times, instruction, computations[name]


def _moved(kernel: Instruction, around: Computation, computations: dict[str, Computation]) -> float:
    if fused := kernel.called("calls"):
        return _moved_by_fusion(computations[fused])
    results = kernel.sizes[:1] if "cublas" in kernel.attributes else kernel.sizes  # And scratch.
    return sum(results) + sum(sum(around[name].sizes) for name in kernel.operands)


def _moved_by_fusion(fused: Computation) -> float:
    """Works back from the results to the share of each parameter that they need."""
    *_, root = fused.values()
    needed = collections.defaultdict(float, {root.name: 1})
    written = float(sum(root.sizes))
    for instruction in reversed(fused.values()):
        share, size = min(needed[instruction.name], 1), sum(instruction.sizes)
        shares = [share] * len(instruction.operands)
        if instruction.opcode in _READS_A_PART:
            shares[0] = share * size / sum(fused[instruction.operands[0]].sizes)
        elif place := _PLACE_OF_UPDATES.get(instruction.opcode):  # It works in place.
            updated = sum(fused[instruction.operands[place]].sizes)
            shares[0] = updated / size if instruction.opcode == "scatter" else 0
            written += updated - size
        for operand, of_operand in zip(instruction.operands, shares, strict=True):
            needed[operand] += of_operand
    parameters = [each for each in fused.values() if each.opcode == "parameter"]
    return written + sum(min(needed[each.name], 1) * sum(each.sizes) for each in parameters)
