from experiments.gpu.cost import cost_of

PROGRAM = """
%add_row (table: f32[1000,8], row: f32[8]) -> f32[8] {
  %table = f32[1000,8]{1,0} parameter(0)
  %row = bf16[8]{0} parameter(1)
  %negated = f32[1000,8]{1,0} negate(%table)
  %first = f32[8]{0} slice(%negated), slice={[0:1], [0:8]}
  ROOT %sum = f32[8]{0} add(%first, %row)
}

%turn (carry: (f32[1000,8], bf16[8])) -> f32[8] {
  %carry = (f32[1000,8]{1,0}, bf16[8]{0}) parameter(0)
  %a = f32[1000,8]{1,0} get-tuple-element(%carry), index=0
  %b = bf16[8]{0} get-tuple-element(%carry), index=1
  ROOT %fused = f32[8]{0} fusion(%a, %b), kind=kLoop, calls=%add_row
}

ENTRY %main (x: f32[4]) -> f32[4] {
  %x = f32[4]{0} parameter(0)
  %known = f32[8]{0} while(%x), condition=%c, body=%turn, {"known_trip_count":{"n":"5"}}
  %unknown = f32[8]{0} while(%x), condition=%c, body=%turn
  ROOT %total = f32[4]{0} all-reduce(%x), to_apply=%plus
}
"""


def test_a_program_by_hand():
    """The fusion runs six times. It reads one row of 32 bytes and 16 more, and writes 32."""
    cost = cost_of(PROGRAM)
    assert (cost.kernels, cost.host_waits, cost.exchanged) == (7, 1, [16])
    assert round(cost.moved_bytes) == 6 * (32 + 16 + 32) + 2 * 16
